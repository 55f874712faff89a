// Looks up plain ids in the arrays of ctr_infer/columns/ids.py, with no Python object for each.
//
//   text     "7","a1",    each id as JSON, and a comma
//   starts   0   4        where each begins
//   keys     sorted       the CRC-32 of its JSON in the upper half, and its position in the lower
//
// Python keeps the rules for an id's other spellings. Whatever they might apply to is left to it.
#include "python/ids.h"

#include <pybind11/numpy.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string_view>

namespace py = pybind11;

namespace {

constexpr int64_t kAbsent = -1;
constexpr size_t kLongest = 256;  // of an id in a numpy array of text

constexpr auto kCrc = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
    table[byte] = crc;
  }
  return table;
}();

enum Trait : uint8_t { kEscaped = 1, kPunctuation = 2, kNotDigit = 4 };

constexpr auto kTraits = [] {
  std::array<uint8_t, 256> table{};
  for (int c = 0; c < 256; ++c) {
    if (c < ' ' || c > '~' || c == '"' || c == '\\') table[c] |= kEscaped;
    if (c == ' ' || c == '.') table[c] |= kPunctuation;
    if ((c < '0' || c > '9') && c != '-') table[c] |= kNotDigit;
  }
  return table;
}();

bool is_boolean(std::string_view id) {
  const auto is = [&](std::string_view word) {
    return std::ranges::equal(id, word, [](char a, char b) { return (a | ' ') == b; });
  };
  return is("true") || is("false");
}

// One column's lookups. Each `add` settles the next value, or lists its place as undecided.
class Search {
 public:
  Search(const py::tuple& table, size_t count)
      : text_(table[0].cast<std::string_view>()),
        starts_(table[1].cast<py::array>()),
        keys_(table[2].cast<py::array_t<uint64_t, py::array::c_style>>()),
        has_fractions_(table[3].cast<bool>()),
        positions_(count),
        out_(positions_.mutable_data()) {}

  void add_missing() { out_[next_++] = kAbsent; }

  void add_undecided() {
    undecided_.append(next_);
    add_missing();
  }

  void add(int64_t number) {
    char digits[24];
    add(std::string_view(digits, std::to_chars(digits, std::end(digits), number).ptr));
  }

  void add(std::string_view id) {
    const auto step = [](uint32_t crc, uint8_t c) { return kCrc[(crc ^ c) & 255] ^ crc >> 8; };
    uint32_t crc = step(~0u, '"');
    uint8_t traits = 0;
    for (const uint8_t c : id) crc = step(crc, c), traits |= kTraits[c];
    if (traits & kEscaped) return add_undecided();
    if (const int64_t position = find(id, ~step(crc, '"')); position != kAbsent) {
      out_[next_++] = position;
      return;
    }
    const bool is_number = !id.empty() && !(traits & kNotDigit);
    if (traits & kPunctuation || (is_number && has_fractions_) || is_boolean(id))
      return add_undecided();
    add_missing();
  }

  py::tuple result() const { return py::make_tuple(positions_, undecided_); }

 private:
  int64_t find(std::string_view id, uint32_t crc) const {
    const uint64_t *key = first_key_, *end = key + key_count_, least = uint64_t{crc} << 32;
    for (size_t left = key_count_; left > 1; left -= left / 2)  // bisects without a branch
      key += (key[left / 2 - 1] < least) * (left / 2);
    for (; key != end && *key >> 32 <= crc; ++key) {
      const size_t position = static_cast<uint32_t>(*key);
      if (*key < least || position + 1 >= start_count_) continue;
      const size_t start = is_wide_ ? static_cast<const uint64_t*>(first_start_)[position]
                                    : static_cast<const uint32_t*>(first_start_)[position];
      const size_t quote = start + 1 + id.size();
      if (quote < text_.size() && text_[quote] == '"' && text_.substr(start + 1, id.size()) == id)
        return position;
    }
    return kAbsent;
  }

  const std::string_view text_;
  const py::array starts_;
  const py::array_t<uint64_t, py::array::c_style> keys_;
  const bool has_fractions_, is_wide_ = starts_.itemsize() == 8;
  const void* const first_start_ = starts_.data();
  const uint64_t* const first_key_ = keys_.data();
  const size_t start_count_ = starts_.size(), key_count_ = keys_.size();
  py::array_t<int64_t> positions_;
  int64_t* const out_;
  py::list undecided_;
  size_t next_ = 0;
};

py::tuple find_each(const py::tuple& table, PyObject* const* values, size_t count) {
  Search search(table, count);
  for (size_t i = 0; i < count; ++i) {
    // The objects lie anywhere, and a string's characters may be a cache line after its start.
    const auto* ahead = reinterpret_cast<const char*>(values[std::min(i + 12, count - 1)]);
    __builtin_prefetch(ahead), __builtin_prefetch(ahead + sizeof(PyASCIIObject) + 8);
    PyObject* const value = values[i];
    if (PyUnicode_Check(value) && PyUnicode_IS_COMPACT_ASCII(value)) {
      const auto* characters = static_cast<const char*>(PyUnicode_DATA(value));
      search.add(std::string_view(characters, PyUnicode_GET_LENGTH(value)));
    } else if (PyLong_CheckExact(value)) {
      int overflows = 0;
      const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflows);
      overflows ? search.add_undecided() : search.add(number);
    } else if (value == Py_None || (PyFloat_Check(value) && std::isnan(PyFloat_AS_DOUBLE(value)))) {
      search.add_missing();
    } else {
      search.add_undecided();
    }
  }
  return search.result();
}

py::tuple find_objects(const py::tuple& table, const py::handle& values) {
  if (py::isinstance<py::array>(values)) {
    const auto array = py::array::ensure(values, py::array::c_style);
    if (array.dtype().kind() == 'O' && array.ndim() == 1)
      return find_each(table, static_cast<PyObject* const*>(array.data()), array.size());
  }
  const auto list = py::reinterpret_steal<py::object>(PySequence_Fast(values.ptr(), "not a list"));
  if (!list) throw py::error_already_set();
  return find_each(table, PySequence_Fast_ITEMS(list.ptr()), PySequence_Fast_GET_SIZE(list.ptr()));
}

// `characters` is [n, width], padded with zeros, as numpy stores text.
py::tuple find_characters(const py::tuple& table,
                          const py::array_t<uint32_t, py::array::c_style>& characters) {
  const auto rows = characters.unchecked<2>();
  Search search(table, rows.shape(0));
  for (py::ssize_t row = 0; row < rows.shape(0); ++row) {
    size_t size = rows.shape(1);
    while (size && !rows(row, size - 1)) --size;
    char id[kLongest];
    for (size_t i = 0; i < std::min(size, kLongest); ++i) id[i] = std::min(rows(row, i), 127u);
    size > kLongest ? search.add_undecided() : search.add(std::string_view(id, size));
  }
  return search.result();
}

// The bytes of an Arrow buffer, of which an array may lack any.
std::string_view bytes_of(const py::handle& buffer) {
  if (buffer.is_none()) return {};
  const py::buffer_info view = py::cast<py::buffer>(buffer).request();
  return {static_cast<const char*>(view.ptr), static_cast<size_t>(view.size * view.itemsize)};
}

// The `buffers` of an Arrow array of text: which values are present, their offsets, their bytes.
template <class Offset>
py::tuple find_arrow(const py::tuple& table, const py::list& buffers, size_t first, size_t count) {
  const auto present = bytes_of(buffers[0]), offsets = bytes_of(buffers[1]);
  const auto bytes = bytes_of(buffers[2]);
  Search search(table, count);
  for (size_t i = first; i < first + count; ++i) {
    if (!present.empty() && !(present.at(i / 8) >> i % 8 & 1)) {
      search.add_missing();
      continue;
    }
    Offset span[2] = {};
    offsets.copy(reinterpret_cast<char*>(span), sizeof(span), i * sizeof(Offset));
    search.add(bytes.substr(span[0], span[1] - span[0]));
  }
  return search.result();
}

}  // namespace

void bind_ids(py::module_& module) {
  module.def("find_objects", find_objects);
  module.def("find_characters", find_characters);
  module.def("find_arrow", find_arrow<int32_t>);
  module.def("find_large_arrow", find_arrow<int64_t>);
}
