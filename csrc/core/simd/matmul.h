// The one matrix product: C = start + A B, with A's entries broadcast and B's rows as vectors.
//
//                     B [depth, columns]
//                    +--------+--------+
//   A [rows, depth]  | vector | vector |     A tile of C stays in registers for the whole depth.
//   +------------+   +--------+--------+     A may have any strides, so its transpose is free.
//   | broadcast  |   |  tile of C      |     Rows of B and C are read and written in whole
//   +------------+   +-----------------+     vectors, so they need padding up to the next one.
#pragma once

#include "core/simd/vector.h"

namespace ctr {
namespace {

// T is float, or int32_t for pairs of 16-bit numbers.
template <class T>
struct Product {
  int64_t rows, columns, depth;
  const T* a;
  int64_t a_row, a_depth;
  const T* b = nullptr;
  int64_t b_row = 0;
  T* c;
  int64_t c_row;
  const T* start = nullptr;  // null for zero; may be c
  int64_t start_row = 0;     // 0 repeats one row, as for a bias
};

constexpr int kSums = kRegisters * 3 / 4;
constexpr int kTileWidth = kRegisters == 32 ? 4 : 3;

template <class T, int Rows, int Vectors, bool RowsAdjoin>
CTR_INLINE inline void multiply_tile(const Product<T>& p, int64_t row, int64_t column) {
  using V = decltype(load(p.b));
  V sums[Rows][Vectors];
  CTR_UNROLL for (int i = 0; i < Rows; ++i) {
    CTR_UNROLL for (int j = 0; j < Vectors; ++j) {
      sums[i][j] = p.start ? load(p.start + (row + i) * p.start_row + column + j * kLanes) : V{};
    }
  }
  const int64_t a_row = RowsAdjoin ? 1 : p.a_row;
  const T* a = p.a + row * a_row;
  const T* b = p.b + column;
  for (int64_t k = 0; k < p.depth; ++k, a += p.a_depth, b += p.b_row) {
    V right[Vectors];
    CTR_UNROLL for (int j = 0; j < Vectors; ++j) right[j] = load(b + j * kLanes);
    CTR_UNROLL for (int i = 0; i < Rows; ++i) {
      const V left = splat(a[i * a_row]);
      CTR_UNROLL for (int j = 0; j < Vectors; ++j) {
        sums[i][j] = multiply_add(left, right[j], sums[i][j]);
      }
    }
  }
  T* c = p.c + row * p.c_row + column;
  CTR_UNROLL for (int i = 0; i < Rows; ++i) {
    CTR_UNROLL for (int j = 0; j < Vectors; ++j) store(c + i * p.c_row + j * kLanes, sums[i][j]);
  }
}

// A taller product runs over a whole history, which is seldom in the nearest caches.
constexpr int64_t kCachedRows = 32;

template <class T, int Rows, int Vectors>
CTR_INLINE inline void prefetch_rows(const Product<T>& p, int64_t first, int64_t column) {
  for (int64_t row = first; row < smaller(first + Rows, p.rows); ++row) {
    for (int64_t k = 0; column == 0 && k < p.depth; k += kWidestVector)
      __builtin_prefetch(p.a + row * p.a_row + k * p.a_depth);
    CTR_UNROLL for (int j = 0; j < Vectors; ++j)
        __builtin_prefetch(p.c + row * p.c_row + column + j * kLanes, 1);
  }
}

// One panel of columns, from `row` down: the tallest tiles first, then ever shorter ones.
template <class T, int Vectors, bool RowsAdjoin, int Rows = smaller(kSums / Vectors, kSums / 2)>
__attribute__((noinline)) void multiply_panel(const Product<T>& product, int64_t row,
                                              int64_t column) {
  const Product<T> p = product;  // a copy that the stores cannot alias
  for (; row + Rows <= p.rows; row += Rows) {
    if (!RowsAdjoin && p.rows > kCachedRows) prefetch_rows<T, Rows, Vectors>(p, row + Rows, column);
    multiply_tile<T, Rows, Vectors, RowsAdjoin>(p, row, column);
  }
  if constexpr (Rows > 1) {
    constexpr int kShorter = Rows > 8 ? 8 : Rows > 4 ? 4 : Rows > 2 ? 2 : 1;
    if (row < p.rows) multiply_panel<T, Vectors, RowsAdjoin, kShorter>(product, row, column);
  }
}

template <int Vectors, class Panel>
CTR_INLINE inline void with_width(int64_t vectors, int64_t column, Panel panel) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return with_width<Vectors - 1>(vectors, column, panel);
  }
  panel.template operator()<Vectors>(column);
}

// Covers the columns with calls of panel<Vectors>(column), of at most Widest vectors each.
template <int Widest, class Panel>
CTR_INLINE inline void in_panels(int64_t columns, Panel panel) {
  for (int64_t column = 0, left = ceil_div(columns, kLanes); left > 0;) {
    const int64_t vectors = left <= Widest ? left : left == Widest + 1 ? left - left / 2 : Widest;
    with_width<Widest>(vectors, column, panel);
    column += vectors * kLanes;
    left -= vectors;
  }
}

inline void multiply(const Product<float>& p) {
  if (p.rows == 1) {
    // Only a wide tile then has enough independent sums to hide their latency.
    in_panels<8>(p.columns,
                 [&]<int V>(int64_t at) { multiply_panel<float, V, false, 1>(p, 0, at); });
  } else {
    in_panels<kTileWidth>(p.columns, [&]<int V>(int64_t at) {
      p.a_row == 1 ? multiply_panel<float, V, true>(p, 0, at)
                   : multiply_panel<float, V, false>(p, 0, at);
    });
  }
}

// Fixed point has one use, in which the rows of A adjoin and B is two vectors wide.
inline void multiply(const Product<int32_t>& p) {
  in_panels<2>(p.columns, [&]<int V>(int64_t at) { multiply_panel<int32_t, V, true>(p, 0, at); });
}

}  // namespace
}  // namespace ctr
