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
  // The most vectors in a tile, and across one.
  static constexpr int kSums = kRegisters * 3 / 4, kWidest = kRegisters == 32 ? 4 : 3;

  int64_t rows, columns, depth;
  const T* a;
  int64_t a_row, a_depth;
  const T* b = nullptr;
  int64_t b_row = 0;
  T* c;
  int64_t c_row;
  const T* start = nullptr;      // null for zero; may be c
  int64_t start_row = 0;         // 0 repeats one row, as for a bias
  const T* row_start = nullptr;  // in place of `start`, a number for each row, if they adjoin
};

// A tile's operands at one step of the depth: its sum (i, j) takes left(i) and right(j).
template <class T, bool RowsAdjoin>
class Operands {
 public:
  CTR_INLINE Operands(const Product<T>& p, int64_t row, int64_t column, int64_t step = 0)
      : p_(p),
        a_row_(RowsAdjoin ? 1 : p.a_row),
        a_(p.a + row * a_row_ + step * p.a_depth),
        b_(p.b + column + step * p.b_row) {}

  CTR_INLINE auto left(int i) const { return splat(a_[i * a_row_]); }
  CTR_INLINE auto right(int j) const { return load(b_ + j * kLanes); }

  CTR_INLINE void advance() {
    a_ += p_.a_depth, b_ += p_.b_row;
    // Or GCC keeps one pointer for several of these, and the distance to each operand in memory.
    asm("" : "+r"(a_), "+r"(b_));
  }

 private:
  const Product<T>& p_;
  const int64_t a_row_;
  const T *a_, *b_;
};

template <class T, int Rows, int Vectors>
class Tile {
 public:
  using V = decltype(splat(T{}));

  // Each sum becomes update(i, j, sum).
  template <class Update>
  CTR_INLINE void set(Update update) {
    CTR_UNROLL for (int i = 0; i < Rows; ++i) {
      CTR_UNROLL for (int j = 0; j < Vectors; ++j) sums_[i][j] = update(i, j, sums_[i][j]);
    }
  }

  CTR_INLINE void add(const auto& at) {
    set([&](int i, int j, V sum) CTR_INLINE { return multiply_add(at.left(i), at.right(j), sum); });
  }

  CTR_INLINE void write(const Product<T>& p, int64_t row, int64_t column) {
    T* c = p.c + row * p.c_row + column;
    set([&](int i, int j, V sum) CTR_INLINE {
      store(c + i * p.c_row + j * kLanes, sum);
      return sum;
    });
  }

 private:
  V sums_[Rows][Vectors] = {};
};

template <int Rows, int Vectors, bool RowsAdjoin, class T>
CTR_INLINE inline void multiply_tile(const Product<T>& p, int64_t row, int64_t column) {
  Tile<T, Rows, Vectors> tile;
  if (p.start) {
    tile.set([&](int i, int j, auto) CTR_INLINE {
      return load(p.start + (row + i) * p.start_row + column + j * kLanes);
    });
  } else if (RowsAdjoin && p.row_start) {
    tile.set([&](int i, int, auto) CTR_INLINE { return splat(p.row_start[row + i]); });
  }
  Operands<T, RowsAdjoin> at(p, row, column);
  for (int64_t k = 0; k < p.depth; ++k, at.advance()) tile.add(at);
  tile.write(p, row, column);
}

// A taller product runs over a whole history, which is seldom in the nearest caches.
constexpr int64_t kCachedRows = 36;

template <int Rows, int Vectors, class T>
CTR_INLINE inline void prefetch_rows(const Product<T>& p, int64_t first, int64_t column) {
  for (int64_t row = first; row < smaller(first + Rows, p.rows); ++row) {
    for (int64_t k = 0; column == 0 && k < p.depth; k += kWidestVector)
      __builtin_prefetch(p.a + row * p.a_row + k * p.a_depth);
    CTR_UNROLL for (int j = 0; j < Vectors; ++j)
        __builtin_prefetch(p.c + row * p.c_row + column + j * kLanes, 1);
  }
}

// One panel of columns, from `row` down: the tallest tiles first, then ever shorter ones.
template <class P, int Vectors, bool RowsAdjoin, int Rows = P::kSums / larger(Vectors, 2)>
__attribute__((noinline)) void multiply_panel(const P& product, int64_t row, int64_t column) {
  const P p = product;  // a copy that the stores cannot alias
  for (; row + Rows <= p.rows; row += Rows) {
    if (!RowsAdjoin && p.rows > kCachedRows) prefetch_rows<Rows, Vectors>(p, row + Rows, column);
    multiply_tile<Rows, Vectors, RowsAdjoin>(p, row, column);
  }
  if constexpr (Rows > 1) {
    constexpr int kShorter = Rows > 8 ? 8 : Rows > 4 ? 4 : Rows > 2 ? 2 : 1;
    if (row < p.rows) multiply_panel<P, Vectors, RowsAdjoin, kShorter>(product, row, column);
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

template <bool RowsAdjoin, int Widest = 0, class P>
void multiply_panels(const P& p) {
  in_panels<Widest ? Widest : P::kWidest>(
      p.columns, [&]<int V>(int64_t at) { multiply_panel<P, V, RowsAdjoin>(p, 0, at); });
}

inline void multiply(const Product<float>& p) {
  if (p.rows == 1) {
    // Only a wide tile then has enough independent sums to hide their latency.
    in_panels<8>(p.columns,
                 [&]<int V>(int64_t at) { multiply_panel<Product<float>, V, false, 1>(p, 0, at); });
  } else {
    p.a_row == 1 ? multiply_panels<true>(p) : multiply_panels<false>(p);
  }
}

// Without VNNI each product needs a register of its own, which a wider tile would not leave.
inline void multiply(const Product<int32_t>& p) {
  p.a_row == 1 ? multiply_panels<true, 2>(p) : multiply_panels<false, 2>(p);
}

}  // namespace
}  // namespace ctr
