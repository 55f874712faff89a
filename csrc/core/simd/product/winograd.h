// The product of weights w and activations x, for cores whose adders are apart from their
// multipliers, as AMD's are. matmul.h leaves those adders idle. Winograd's identity (1968),
//
//   w0 x0 + w1 x1 = (w0 + x1) (w1 + x0) - w0 w1 - x0 x1,
//
// trades a multiplication for two additions. The weights' own term is known beforehand, and the
// activations' is shared by every unit. With AVX2's 16 registers it gains nothing.
//
//   depth   | first third | second third | last third |     Two additions and two multiply-adds
//             \____ paired as above ___/   as usual         do the work of three multiply-adds.
//
// The terms that cancel are as large as the larger operand squared, so this rounds like the usual
// product only if the two are of a size. Packing makes the weights so. Very large weights, and
// large activations, take the usual product.
#pragma once

#include "core/simd/product/matmul.h"

namespace ctr {
namespace {

#ifdef CTR_SPARE_ADDERS
constexpr bool kSpareAdders = true;
#else
constexpr bool kSpareAdders = false;
#endif

// The weights are A if its rows adjoin, and otherwise B.
struct WinogradProduct : Product<float> {
  static constexpr int kSums = 18, kWidest = 2;

  const float* own_terms;  // -(x0 x1) summed, for each row or column of the activations
  const float* scale;      // for each unit
  const float* offset;
};

template <int Rows, int Vectors, bool WeightsAreA>
CTR_INLINE inline void multiply_tile(const WinogradProduct& p, int64_t row, int64_t column) {
  Tile<float, Rows, Vectors> tile;
  tile.set([&](int i, int j, Vec) CTR_INLINE {
    return WeightsAreA ? load(p.own_terms + column + j * kLanes) : splat(p.own_terms[row + i]);
  });
  const int64_t third = p.depth / 3;
  Operands<float, WeightsAreA> first(p, row, column), second(p, row, column, third),
      last(p, row, column, 2 * third);
  for (int64_t k = third; k > 0; --k, first.advance(), second.advance(), last.advance()) {
    tile.set([&](int i, int j, Vec sum) CTR_INLINE {
      return sum + (first.left(i) + second.right(j)) * (second.left(i) + first.right(j));
    });
    tile.add(last);
  }
  for (int64_t k = 3 * third; k < p.depth; ++k, last.advance()) tile.add(last);
  tile.set([&](int i, int j, Vec sum) CTR_INLINE {
    const auto of_unit = [&](const float* values) CTR_INLINE {
      return WeightsAreA ? splat(values[row + i]) : load(values + column + j * kLanes);
    };
    return sum * of_unit(p.scale) + of_unit(p.offset);
  });
  tile.write(p, row, column);
}

// Adds a pair of activations to the sums that Winograd's form needs of them.
struct OwnTerms {
  Vec products{}, squares{};

  CTR_INLINE void add(Vec x0, Vec x1) { products -= x0 * x1, squares += x0 * x0 + x1 * x1; }

  // The most that the squares may add up to: twice what a saturated state reaches.
  static float limit(int64_t third) { return 4 * third; }
};

// Units [first, first + units) of `weights`, with their bias, for each column of `x`.
// `x` is [depth, Width], of which `columns` count, and `sums` is [units, Width].
template <int64_t Width>
void multiply_columns(const PackedMatrix& weights, int64_t first, int64_t units, const float* x,
                      int64_t columns, float* sums) {
  Product<float> p{
      .rows = units,
      .columns = columns,
      .depth = weights.depth,
      .a = weights.rows + first,
      .a_row = 1,
      .a_depth = weights.stride,
      .b = x,
      .b_row = Width,
      .c = sums,
      .c_row = Width,
      .row_start = weights.bias ? weights.bias + first : nullptr,
  };
  if constexpr (kSpareAdders) {
    const BalancedMatrix& balanced = weights.balanced;
    const int64_t third = weights.depth / 3;
    alignas(kAlignment) float own_terms[Width];
    Vec too_large{};
    OwnTerms terms[Width / kLanes];
    for (const float* line = x; line < x + third * Width; line += Width) {
      CTR_UNROLL for (int64_t lane = 0; lane < Width; lane += kLanes) {
        terms[lane / kLanes].add(load(line + lane), load(line + third * Width + lane));
      }
    }
    CTR_UNROLL for (int64_t lane = 0; lane < Width; lane += kLanes) {
      const auto [products, squares] = terms[lane / kLanes];
      store(own_terms + lane, products);
      if (lane < columns) too_large = squares > OwnTerms::limit(third) ? splat(1.0f) : too_large;
    }
    if (balanced.rows && sum_of_lanes(too_large) == 0) {
      p.a = balanced.rows + first;
      const WinogradProduct paired{p, own_terms, balanced.scale + first, balanced.offset + first};
      return multiply_panels<true>(paired);
    }
  }
  multiply(p);
}

// Fills `own_terms` for the rows of A, and says whether their paired entries are small enough.
inline bool find_own_terms(const Product<float>& p, float* own_terms) {
  const int64_t third = p.depth / 3;
  for (int64_t row = 0; row < p.rows; ++row) {
    const float* x = p.a + row * p.a_row;
    OwnTerms terms;
    for (int64_t k = 0; k < third; k += kLanes) {
      terms.add(load_first(x + k, third - k), load_first(x + third + k, third - k));
    }
    if (sum_of_lanes(terms.squares) > OwnTerms::limit(third)) return false;
    own_terms[row] = sum_of_lanes(terms.products);
  }
  return true;
}

// Rows of activations, each `stride` from the last.
struct Rows {
  const float* values;
  int64_t count, stride;
};

// Units [first, first + units) of `weights`, with their bias, for each row of `x`.
// `sums` is [x.count, weights.stride].
inline void multiply_rows(const PackedMatrix& weights, int64_t first, int64_t units, Rows x,
                          float* sums) {
  constexpr int64_t kRowsAtOnce = 72;
  const BalancedMatrix& balanced = weights.balanced;
  for (int64_t row = 0; row < x.count; row += kRowsAtOnce) {
    Product<float> p{
        .rows = smaller(kRowsAtOnce, x.count - row),
        .columns = units,
        .depth = weights.depth,
        .a = x.values + row * x.stride,
        .a_row = x.stride,
        .a_depth = 1,
        .b = weights.rows + first,
        .b_row = weights.stride,
        .c = sums + row * weights.stride,
        .c_row = weights.stride,
        .start = weights.bias ? weights.bias + first : nullptr,
    };
    if constexpr (kSpareAdders) {
      float own_terms[kRowsAtOnce];
      // A row's own term is summed across lanes, which only a deep and wide product repays.
      const bool repays = p.rows >= 4 && p.depth * p.columns >= 8192;
      if (balanced.rows && repays && find_own_terms(p, own_terms)) {
        p.b = balanced.rows + first;
        multiply_panels<false>(
            WinogradProduct{p, own_terms, balanced.scale + first, balanced.offset + first});
        continue;
      }
    }
    multiply(p);
  }
}

}  // namespace
}  // namespace ctr
