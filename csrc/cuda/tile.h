// A 64 x 32 tile of a matrix product, held by 128 threads as 4 x 4 sums each.
//
//   shared memory     left  [40 of depth][64 rows + 4]      a thread reads one quad of each
//                     right [40 of depth][32 columns + 4]   for every 16 multiply-adds
//
// A warp fetches a patch of 4 x 8, which wastes little whichever axis is contiguous. The 4 floats
// of padding put that patch in 32 different banks.
#pragma once

#include "cuda/common.h"

namespace ctr::cuda {
namespace {

class Tile {
 public:
  static constexpr int kRows = 64, kColumns = 32, kDepth = 40, kThreads = 128;
  static constexpr int kSharedFloats = kDepth * (kRows + 4 + kColumns + 4);

  // Adds the sum over k < depth of left(i, k) right(j, k). These are asked only for i < rows and
  // j < columns. The whole block must call.
  template <class Left, class Right>
  CTR_DEVICE void add(int rows, int columns, int depth, Left left, Right right) {
    for (int first = 0; first < depth; first += kDepth) {
      const int count = depth - first < kDepth ? depth - first : kDepth;
      const Panel<kRows> a(shared_memory(), rows, first, depth, left);
      const Panel<kColumns> b(shared_memory() + kDepth * (kRows + 4), columns, first, depth, right);
      __syncthreads();  // the last panels have been read
      a.store();
      b.store();
      __syncthreads();
      CTR_UNROLLED(4) for (int k = 0; k < count; ++k) {
        const float4 x = a.quad(k, top()), y = b.quad(k, side());
        const float xs[] = {x.x, x.y, x.z, x.w}, ys[] = {y.x, y.y, y.z, y.w};
        CTR_UNROLLED() for (int n = 0; n < 16; ++n) sums_[n] += xs[n / 4] * ys[n % 4];
      }
    }
  }

  // Calls use(i, j, sum) for this thread's sums with i < rows and j < columns.
  template <class Use>
  CTR_DEVICE void each(int rows, int columns, Use use) const {
    CTR_UNROLLED() for (int n = 0; n < 16; ++n) {
      const int i = top() + n / 4, j = side() + n % 4;
      if (i < rows && j < columns) use(int64_t{i}, j, sums_[n]);
    }
  }

 private:
  // Fetched into registers first, so that all of a thread's loads are in flight together.
  template <int kLines>
  class Panel {
   public:
    template <class Source>
    CTR_DEVICE Panel(float* shared, int lines, int first, int depth, Source source)
        : shared_(shared) {
      CTR_UNROLLED() for (int n = 0; n < kEach; ++n) {
        values_[n] = term_or_zero(source, line(n), lines, first + level(n), depth);
      }
    }
    CTR_DEVICE void store() const {
      CTR_UNROLLED() for (int n = 0; n < kEach; ++n) * at(level(n), line(n)) = values_[n];
    }
    CTR_DEVICE float4 quad(int k, int line) const { return quad_at(at(k, line)); }

   private:
    static constexpr int kEach = kLines * kDepth / kThreads, kPatches = kDepth / 8;

    CTR_DEVICE static int line(int n) { return thread_index() / 8 + n / kPatches * (kThreads / 8); }
    CTR_DEVICE static int level(int n) { return thread_index() % 8 + n % kPatches * 8; }
    CTR_DEVICE float* at(int k, int line) const { return shared_ + k * (kLines + 4) + line; }

    float* const shared_;
    float values_[kEach];
  };

  CTR_DEVICE static int top() { return thread_index() / 8 * 4; }
  CTR_DEVICE static int side() { return thread_index() % 8 * 4; }

  float sums_[16] = {};
};

}  // namespace
}  // namespace ctr::cuda
