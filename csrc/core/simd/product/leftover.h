// A product whose last four columns would fill a quarter of a vector, as at the usual width of 36.
//
//   A   k0 k1 k2 k3 | k0 k1 k2 k3 | ...     Four steps of the depth share a vector, which leaves
//   B   column 32   | column 33   | ...     no lane idle. A column's four sums are added last.
#pragma once

#include "core/simd/product/matmul.h"
#include "core/simd/workspace.h"

namespace ctr {
namespace {

// B of a product, [depth, padded(columns)], for an A whose rows lie along the depth.
class RightOperand {
 public:
  RightOperand(int64_t depth, int64_t columns, int64_t unit, Workspace& workspace)
      : depth_(depth),
        columns_(columns),
        whole_(kLanes == 4 * kFour && columns % kLanes == kFour && unit % kFour == 0
                   ? columns - kFour
                   : columns),
        leftover_(workspace.take(whole_ < columns ? depth * kFour : 0)) {}

  void pack(const float* rows) {
    rows_ = rows;
    for (int64_t k = 0; whole_ < columns_ && k < depth_; k += kFour) {
      transpose(rows + k * padded(columns_) + whole_, padded(columns_), kFour, kFour,
                leftover_ + k * kFour, kFour);
    }
  }

  // `p` with this as its B, from the row `first`. That and p.depth are multiples of the
  // constructor's `unit`.
  void multiply_from(int64_t first, Product<float> p) const {
    p.columns = whole_;
    p.b = rows_ + first * padded(columns_);
    p.b_row = padded(columns_);
    multiply(p);
    if (whole_ == columns_) return;
    p.b = leftover_ + first * kFour;
    int64_t row = 0;
    for (; row + 12 <= p.rows; row += 12) leftover_tile<12>(p, row);
    for (; row + 4 <= p.rows; row += 4) leftover_tile<4>(p, row);
    for (; row < p.rows; ++row) leftover_tile<1>(p, row);
  }

 private:
  static constexpr int64_t kFour = 4;

  template <int Rows>
  static void leftover_tile(const Product<float>& p, int64_t row) {
    Vec sums[Rows] = {};
    const float* a = p.a + row * p.a_row;
    for (int64_t k = 0; k < p.depth; k += kFour) {
      const Vec right = load(p.b + k * kFour);
      CTR_UNROLL for (int i = 0; i < Rows; ++i) sums[i] += repeat_four(a + i * p.a_row + k) * right;
    }
    const Words lane = lane_numbers();
    CTR_UNROLL for (int i = 0; i < Rows; ++i) {
      const Vec pairs = sums[i] + shuffled(sums[i], lane ^ 1);
      Vec totals = shuffled(pairs, lane * 4) + shuffled(pairs, lane * 4 + 2);
      if (p.start) totals += load(p.start + (row + i) * p.start_row + p.columns);
      store(p.c + (row + i) * p.c_row + p.columns, totals);
    }
  }

  const int64_t depth_, columns_, whole_;
  float* const leftover_;  // [depth / 4, 4 columns, 4 steps]
  const float* rows_ = nullptr;
};

}  // namespace
}  // namespace ctr
