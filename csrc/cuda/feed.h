// Brings the steps' inputs on chip before they are needed, as a trip to L2 takes about as long as
// a whole step.
//
//   global memory    rows [T, width]             taken in order, or as `picked` lists them
//   shared memory    ring [2, kChunk, width]     one chunk of steps is read while the next arrives
#pragma once

#include "cuda/common.h"

namespace ctr::cuda {
namespace {

// Copies in Pieces, float or float4. A feed of width 0 stands for an input that a cell lacks.
template <class Piece, int kChunk>
struct RingFeed {
  const float* rows;
  int width;
  const int* picked;
  float* ring;

  CTR_DEVICE float* operator[](int t) const { return ring + (t & (2 * kChunk - 1)) * width; }

  // Asks for the chunk that starts at step `first`, if there is one. It takes the place of the
  // chunk two away.
  CTR_DEVICE void request(int first, int length) const {
    if (first < 0 || first >= length) return;
    const int steps = length - first < kChunk ? length - first : kChunk;
    const int each = width / (sizeof(Piece) / sizeof(float));
    const auto* from = reinterpret_cast<const Piece*>(rows);
    auto* to = reinterpret_cast<Piece*>((*this)[first]);
    CTR_UNROLLED(1) for (int i = thread_index(); i < steps * each; i += thread_count()) {
      const int64_t step = picked ? picked[first + i / each] : first;
      copy_async(to + i, from + step * each + (picked ? i % each : i));
    }
  }
};

// For rows too wide for that, and steps too slow to gain from it.
struct DirectFeed {
  const float* rows;
  int width;
  const int* picked;

  CTR_DEVICE const float* operator[](int t) const {
    return rows + int64_t{picked ? picked[t] : t} * width;
  }
  CTR_DEVICE void request(int, int) const {}
};

// Calls step(t) for each t < length, in the direction 1 or -1, with every feed ready at t. The
// first step comes after a barrier. Each must pass one more after it has read its feeds.
template <int kChunk, int kDirection, int kUnrolled = 1, class Step, class... Feeds>
CTR_DEVICE void each_step(int length, Step step, const Feeds&... feeds) {
  int first = kDirection > 0 || length == 0 ? 0 : (length - 1) / kChunk * kChunk;
  (feeds.request(first, length), ...);
  CTR_UNROLLED(1) for (; first >= 0 && first < length; first += kDirection * kChunk) {
    await_copies();
    __syncthreads();
    (feeds.request(first + kDirection * kChunk, length), ...);
    const int last = (first + kChunk < length ? first + kChunk : length) - 1;
    const int begin = kDirection > 0 ? first : last, end = kDirection > 0 ? last + 1 : first - 1;
    CTR_UNROLLED(kUnrolled) for (int t = begin; t != end; t += kDirection) step(t);
  }
}

}  // namespace
}  // namespace ctr::cuda
