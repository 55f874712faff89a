// Reads rows of an embedding table, which is seldom in the nearest caches. No branch depends on
// an id, so the processor has many rows on their way at once.
#pragma once

#include "core/formulas.h"
#include "core/simd/workspace.h"

namespace ctr {
namespace {

// One column's rows.
struct Column {
  const float* values;
  int64_t size, width;

  CTR_INLINE const float* row(int64_t id) const { return values + row_of(id, size) * width; }
};

// Calls body(index, column) for each.
template <class Body>
CTR_INLINE inline void for_each_column(const Table table, Body body) {
  const float* values = table.values;
  for (int64_t c = 0; c < table.columns; values += table.sizes[c++] * table.width) {
    body(c, Column{values, table.sizes[c], table.width});
  }
}

inline void look_up(const Lookup& call, int64_t first, int64_t last, float* output) {
  // Few enough that their output is still in the first-level cache when the next column comes.
  constexpr int64_t kAtOnce = 32;
  const int64_t width = call.table.width, row_size = call.table.columns * width;
  for (; first < last; first += kAtOnce) {
    for_each_column(call.table, [&](int64_t c, const Column column) CTR_INLINE {
      const int64_t* ids = call.ids + c * call.count;
      for (int64_t n = first; n < smaller(first + kAtOnce, last); ++n) {
        if (n + kAtOnce < last) __builtin_prefetch(column.row(ids[n + kAtOnce]));
        const float* row = column.row(ids[n]);
        float* to = output + n * row_size + c * width;
        if (width == 1) {
          *to = *row;
        } else if (width < kLanes) {
          store_only(to, load_first(row, width), width);
        } else {
          copy(row, width, to);
        }
      }
    });
  }
}

// `sums` is scratch, [padded(D)].
inline void pool_by_age(const PoolByAge& call, int64_t user, float* output, float* sums) {
  const int64_t width = call.table.width, length = length_of(call, user);
  const int64_t ages = smaller(call.ages, length);
  const float* factors = call.factors;
  clear(sums, padded(width));
  for_each_column(call.table, [&](int64_t c, const Column column) CTR_INLINE {
    const int64_t* ids = call.ids + (c * call.users + user) * call.steps;
    for (int64_t i = 0; i < width; i += kLanes) {
      Vec sum = load(sums + i);
      for (int64_t age = 0; age < ages; ++age) {
        sum += load_first(column.row(ids[length - 1 - age]) + i, width - i) *
               load_first(factors + age * width + i, width - i);
      }
      store(sums + i, sum);
    }
  });
  copy(sums, width, output + user * width);
}

}  // namespace
}  // namespace ctr
