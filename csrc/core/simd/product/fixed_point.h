// Rows of activations times a layer's weights, on 16-bit integers.
#pragma once

#include "core/simd/product/matmul.h"
#include "core/simd/workspace.h"

namespace ctr {
namespace {

class FixedPointRows {
 public:
  FixedPointRows(const PackedMatrix& weights, int64_t rows, Workspace& workspace)
      : weights_(weights),
        words_(padded(weights.depth) / 2),
        pairs_(workspace.take<int32_t>(weights.fixed_point.pairs ? rows * words_ : 0)),
        sums_(workspace.take<int32_t>(weights.fixed_point.pairs ? rows * weights.stride : 0)) {}

  // `values`, already scaled to fit 16 bits, are the inputs of that row from `input` on.
  CTR_INLINE void put(int64_t row, int64_t input, Vec values) const {
    store_halves(pairs_ + row * words_ + input / 2, values);
  }

  void multiply(int64_t rows, int64_t units) const {
    ctr::multiply(Product<int32_t>{
        .rows = rows,
        .columns = units,
        .depth = ceil_div(weights_.depth, 2),
        .a = pairs_,
        .a_row = words_,
        .a_depth = 1,
        .b = weights_.fixed_point.pairs,
        .b_row = weights_.stride,
        .c = sums_,
        .c_row = weights_.stride,
    });
  }

  CTR_INLINE Vec sums(int64_t row, int64_t unit) const {
    const Words sums = load(sums_ + row * weights_.stride + unit);
    return __builtin_convertvector(sums, Vec) * load(weights_.fixed_point.scale + unit);
  }

 private:
  const PackedMatrix& weights_;
  const int64_t words_;
  int32_t* const pairs_;  // [rows, words_]
  int32_t* const sums_;   // [rows, stride]
};

}  // namespace
}  // namespace ctr
