// Argument checks, with messages that name the argument.
#pragma once

#include <cstring>
#include <initializer_list>
#include <stdexcept>
#include <string>

#include "core/host.h"

namespace ctr {

constexpr int64_t kAnySize = -1;

inline std::string shape_text(const int64_t* shape, size_t rank) {
  std::string text = "[";
  for (size_t axis = 0; axis < rank; ++axis) {
    text += (axis ? ", " : "") + (shape[axis] == kAnySize ? "*" : std::to_string(shape[axis]));
  }
  return text + "]";
}

template <class T>
void expect_shape(const char* name, const Array<T>& array, std::initializer_list<int64_t> shape) {
  bool matches = array.rank == shape.size();
  for (size_t axis = 0; matches && axis < array.rank; ++axis) {
    matches = shape.begin()[axis] == kAnySize || shape.begin()[axis] == array.shape[axis];
  }
  if (matches) return;
  throw std::invalid_argument(std::string(name) + " must have shape " +
                              shape_text(shape.begin(), shape.size()) + ", not " +
                              shape_text(array.shape, array.rank));
}

inline void expect(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

// Of an input [C * U, N], which has one column after another.
template <class T>
int64_t users_of(const char* name, const Array<T>& array, int64_t columns) {
  expect(columns > 0, "there must be a column");
  const int64_t users = array.rank ? array.shape[0] / columns : 0;
  expect_shape(name, array, {columns * users, kAnySize});
  return users;
}

// `names` lists the enumerators in order.
template <class Enum>
Enum enumerator(const char* what, const char* name, std::initializer_list<const char*> names) {
  for (size_t index = 0; index < names.size(); ++index) {
    if (std::strcmp(names.begin()[index], name) == 0) return static_cast<Enum>(index);
  }
  throw std::invalid_argument("there is no " + std::string(what) + " '" + name + "'");
}

}  // namespace ctr
