// Turns rows into lanes and back, a square of vectors at a time.
//
//   row 0   a0 a1 a2 ...              a0 b0 c0 ...
//   row 1   b0 b1            <-->     a1 b1 c1 ...    [columns, width]
//   row 2   c0 c1 c2 ...              a2 0  c2 ...
#pragma once

#include "core/simd/workspace.h"

namespace ctr {
namespace {

#define CTR_EACH_LANE(i) CTR_UNROLL for (int i = 0; i < kLanes; ++i)

// Each round interleaves the first half of the vectors with the second.
CTR_INLINE inline void transpose(Vec (&square)[kLanes]) {
  CTR_UNROLL for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    Vec next[kLanes];
    CTR_EACH_LANE(i) next[i] = interleaved(square[i / 2], square[i / 2 + kLanes / 2], i % 2);
    CTR_EACH_LANE(i) square[i] = next[i];
  }
}

// In floats. A vector's worth of rows are more streams than a processor foresees well.
constexpr int64_t kAhead = 64;

template <class T>
struct Row {
  T* values;
  int64_t size;
};

// row(0) to row(count - 1), longest first, become the first lanes of `to`. The rest of the vectors
// that they reach is zero.
template <class RowAt>
void to_lanes(int64_t count, RowAt row, float* to, int64_t width) {
  for (int64_t lane = 0; lane < count; lane += kLanes) {
    Row<const float> rows[kLanes] = {};
    for (int64_t i = 0; i < smaller(kLanes, count - lane); ++i) rows[i] = row(lane + i);
    for (int64_t column = 0; column < rows[0].size; column += kLanes) {
      Vec square[kLanes];
      CTR_EACH_LANE(i) {
        const int64_t left = rows[i].size - column;
        if (left > kAhead) __builtin_prefetch(rows[i].values + column + kAhead);
        square[i] = left > 0 ? load_first(rows[i].values + column, left) : Vec{};
      }
      transpose(square);
      CTR_EACH_LANE(i) {
        if (column + i < rows[0].size) store(to + (column + i) * width + lane, square[i]);
      }
    }
  }
}

// The same for `count` adjoining rows of `row_size`, of which the first `columns` are wanted.
inline void to_lanes(const float* from, int64_t row_size, int64_t count, int64_t columns, float* to,
                     int64_t width) {
  to_lanes(
      count, [=](int64_t i) { return Row<const float>{from + i * row_size, columns}; }, to, width);
}

// The reverse.
template <class RowAt>
void from_lanes(const float* from, int64_t width, int64_t count, RowAt row) {
  for (int64_t lane = 0; lane < count; lane += kLanes) {
    Row<float> rows[kLanes] = {};
    for (int64_t i = 0; i < smaller(kLanes, count - lane); ++i) rows[i] = row(lane + i);
    for (int64_t column = 0; column < rows[0].size; column += kLanes) {
      Vec square[kLanes];
      CTR_EACH_LANE(i) {
        square[i] = load(from + smaller(column + i, rows[0].size - 1) * width + lane);
      }
      transpose(square);
      CTR_EACH_LANE(i) {
        const int64_t left = rows[i].size - column;
        if (left > kAhead) __builtin_prefetch(rows[i].values + column + kAhead, 1);
        if (left > 0) store_only(rows[i].values + column, square[i], left);
      }
    }
  }
}

}  // namespace
}  // namespace ctr
