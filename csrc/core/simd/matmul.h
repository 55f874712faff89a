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
  const T* b;
  int64_t b_row;
  T* c;
  int64_t c_row;
  const T* start = nullptr;  // null for zero; may be c
  int64_t start_row = 0;     // 0 repeats one row, as for a bias
};

constexpr int kSums = kRegisters * 3 / 4;
constexpr int kTallestTile = kSums / 2, kWidestTile = 8;
constexpr int kUsualTileWidth = kRegisters == 32 ? 4 : 2;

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

// One panel of columns, from `row` down: the tallest tiles first, then ever shorter ones.
template <class T, int Vectors, bool RowsAdjoin, int Rows = smaller(kSums / Vectors, kTallestTile)>
void multiply_panel(const Product<T>& product, int64_t row, int64_t column) {
  const Product<T> p = product;  // a copy that the stores cannot alias
  for (; row + Rows <= p.rows; row += Rows) {
    multiply_tile<T, Rows, Vectors, RowsAdjoin>(p, row, column);
  }
  if constexpr (Rows > 1) {
    constexpr int kShorter = Rows > 8 ? 8 : Rows > 4 ? 4 : Rows - 1;
    if (row < p.rows) multiply_panel<T, Vectors, RowsAdjoin, kShorter>(product, row, column);
  }
}

template <class T, int Vectors = 1>
CTR_INLINE inline void multiply_panel(const Product<T>& p, int64_t column, int64_t vectors) {
  if constexpr (Vectors < kWidestTile) {
    if (vectors > Vectors) return multiply_panel<T, Vectors + 1>(p, column, vectors);
  }
  p.a_row == 1 ? multiply_panel<T, Vectors, true>(p, 0, column)
               : multiply_panel<T, Vectors, false>(p, 0, column);
}

template <class T>
void multiply(const Product<T>& p) {
  if (p.rows == 0) return;
  // With few rows, only a wide tile has enough independent sums to hide their latency.
  const int64_t widest =
      p.rows * kUsualTileWidth < kSums / 2 ? kWidestTile / p.rows : kUsualTileWidth;
  int64_t left = ceil_div(p.columns, kLanes);
  for (int64_t column = 0; left > 0;) {
    const int64_t vectors = left <= widest ? left : left == widest + 1 ? left / 2 : widest;
    multiply_panel(p, column, vectors);
    column += vectors * kLanes;
    left -= vectors;
  }
}

}  // namespace
}  // namespace ctr
