#include <bit>
#include <cmath>

#include "core/checks.h"
#include "core/formulas.h"
#include "core/workers.h"

namespace ctr {
namespace {

// One user's wanted ids in a hash table, so that a history is read once however many they are.
class Tally {
 public:
  Tally(const Counts& call, void* memory)
      : slots_(slots_for(call)),
        width_(call.rate_count),
        ids_(static_cast<int64_t*>(memory)),
        sums_(reinterpret_cast<float*>(ids_ + slots_)) {}

  static size_t bytes(const Counts& call) {
    return slots_for(call) * (sizeof(int64_t) + call.rate_count * sizeof(float));
  }

  void start(const int64_t* wanted, int64_t count, int64_t size) const {
    std::fill_n(ids_, slots_, kEmpty);
    for (const int64_t* id = wanted; id < wanted + count; ++id) {
      if (!is_known(*id, size)) continue;
      const uint64_t slot = slot_of(*id);
      ids_[slot] = *id;
      std::fill_n(sums_ + slot * width_, width_, 0.0f);
    }
  }

  // Null for an id that is not wanted.
  float* sums_of(int64_t id) const {
    const uint64_t slot = slot_of(id);
    return ids_[slot] == kEmpty ? nullptr : sums_ + slot * width_;
  }

 private:
  static constexpr int64_t kEmpty = 0;

  // Mostly empty, so that most ids of a history are turned away by one well-predicted branch.
  static uint64_t slots_for(const Counts& call) {
    return std::bit_ceil<uint64_t>(larger(64, 4 * call.candidates * call.wanted_members));
  }

  uint64_t slot_of(int64_t id) const {
    uint64_t slot = static_cast<uint64_t>(id) * 0x9e3779b97f4a7c15 >> 32 & (slots_ - 1);
    while (ids_[slot] != kEmpty && ids_[slot] != id) slot = (slot + 1) & (slots_ - 1);
    return slot;
  }

  const uint64_t slots_;
  const int64_t width_;
  int64_t* const ids_;
  float* const sums_;
};

// [T, K], by age.
const float* decays_of(const Counts& call, Host& host) {
  const int64_t width = call.rate_count;
  float* decays = allocate<float>(host, call.steps * width);
  for (int64_t k = 0; k < width; ++k) {
    const double factor = std::exp(double{call.rates[k]});
    double decay = 1;
    for (int64_t age = 0; age < call.steps; ++age) {
      decays[age * width + k] = static_cast<float>(decay);
      decay = decay < 1e-30 ? 0 : decay * factor;  // well before it is denormal, and slow
    }
  }
  return decays;
}

// `output` is the user's first candidate's, and starts as zeros.
void count(const Counts& call, int64_t user, int64_t column, const float* decays, const Tally tally,
           float* output) {
  const int64_t width = call.rate_count, length = length_of(call, user);
  const int64_t had_members = call.had_members, members = call.wanted_members;
  const int64_t* wanted = call.wanted + (column * call.users + user) * call.candidates * members;
  const int64_t* had = call.had + (column * call.users + user) * call.steps * had_members;
  const auto add = [=](const float* from, float* to) {
    for (int64_t k = 0; k < width; ++k) to[k] += from[k];
  };
  tally.start(wanted, call.candidates * members, call.sizes[column]);
  for (int64_t i = 0; i < length * had_members; ++i) {
    if (float* sums = tally.sums_of(had[i]))
      add(decays + (length - 1 - i / had_members) * width, sums);
  }
  output += column * width;
  for (int64_t n = 0; n < call.candidates; ++n, output += call.output_shape[2]) {
    for (int64_t member = 0; member < members; ++member) {
      if (const float* sums = tally.sums_of(*wanted++)) add(sums, output);
    }
    for (int64_t k = 0; k < width; ++k) {
      if (output[k] != 0) output[k] = count_feature(output[k]);  // most are zero
    }
  }
}

constexpr char kWrongSizes[] = "sizes must be 2 or more, and fit the table";

void expect_fit(const Table& table) {
  int64_t rows_left = table.rows;
  for (const int64_t* size = table.sizes; size < table.sizes + table.columns; rows_left -= *size++)
    expect(*size >= kFirstId && *size <= rows_left, kWrongSizes);
}

}  // namespace

Table table_of(Integers sizes, Floats values) {
  expect_shape("sizes", sizes, {kAnySize});
  expect_shape("table", values, {kAnySize, kAnySize});
  expect(values.shape[0] >= kFirstId * sizes.shape[0], kWrongSizes);
  return {sizes.shape[0], values.shape[0], values.shape[1], sizes.data, values.data};
}

Lookup describe(const Table& table, Integers ids) {
  const int64_t users = users_of("ids", ids, table.columns), candidates = ids.shape[1];
  return {table, users * candidates, ids.data, {users, candidates, table.columns * table.width}};
}

void forward(const Lookup& call, float* output, Host& host) {
  expect_fit(call.table);
  const Kernels& kernels = host.kernels();
  in_runs(call.count, call.table.columns, 0, host,
          [&](int64_t first, int64_t last, void*) { kernels.look_up(call, first, last, output); });
}

PoolByAge describe(const Table& table, Integers ids, Lengths lengths, Floats factors) {
  const int64_t users = users_of("ids", ids, table.columns);
  expect_shape("lengths", lengths, {users});
  expect_shape("factors", factors, {kAnySize, table.width});
  return {
      .table = table,
      .users = users,
      .steps = ids.shape[1],
      .ages = factors.shape[0],
      .ids = ids.data,
      .lengths = lengths.data,
      .factors = factors.data,
      .output_shape = {users, 1, table.width},
  };
}

void forward(const PoolByAge& call, float* output, Host& host) {
  expect_fit(call.table);
  const Kernels& kernels = host.kernels();
  const size_t bytes = padded(call.table.width) * sizeof(float);
  in_runs(call.users, call.table.columns * call.ages, bytes, host,
          [&](int64_t first, int64_t last, void* workspace) {
            for (int64_t user = first; user < last; ++user) {
              kernels.pool_by_age(call, user, output, static_cast<float*>(workspace));
            }
          });
}

Counts describe(Integers had, Lengths lengths, Integers wanted, Integers sizes, Floats rates) {
  expect_shape("lengths", lengths, {kAnySize});
  expect_shape("sizes", sizes, {kAnySize});
  const int64_t columns = sizes.shape[0], users = lengths.shape[0];
  expect_shape("had", had, {columns * users, kAnySize, kAnySize});
  expect_shape("wanted", wanted, {columns * users, kAnySize, kAnySize});
  expect_shape("rates", rates, {kAnySize});
  return {
      .columns = columns,
      .users = users,
      .candidates = wanted.shape[1],
      .steps = had.shape[1],
      .had_members = had.shape[2],
      .wanted_members = wanted.shape[2],
      .rate_count = rates.shape[0],
      .had = had.data,
      .lengths = lengths.data,
      .wanted = wanted.data,
      .sizes = sizes.data,
      .rates = rates.data,
      .output_shape = {users, wanted.shape[1], columns * rates.shape[0] + 1},
  };
}

void forward(const Counts& call, float* output, Host& host) {
  const float* decays = decays_of(call, host);
  const int64_t width = call.output_shape[2], each_user = call.candidates * width;
  in_runs(call.users, call.columns * (call.steps + call.candidates), Tally::bytes(call), host,
          [&](int64_t first, int64_t last, void* workspace) {
            for (int64_t user = first; user < last; ++user) {
              float* own = output + user * each_user;
              std::fill_n(own, each_user, 0.0f);
              for (int64_t column = 0; column < call.columns; ++column) {
                count(call, user, column, decays, Tally(call, workspace), own);
              }
              const float length = count_feature(length_of(call, user));
              for (int64_t i = width - 1; i < each_user; i += width) own[i] = length;
            }
          });
}

}  // namespace ctr
