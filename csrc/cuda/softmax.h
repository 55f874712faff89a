// A softmax over one row's real steps, and its gradient. The first warp does the work, a step to a
// lane, so nothing inside needs a barrier.
#pragma once

#include "cuda/common.h"

namespace ctr::cuda {
namespace {

// `shares` may be `scores`. A NaN passes fmaxf by, but reaches every share through the total.
CTR_DEVICE void softmax(const float* scores, int length, float* shares) {
  const int lane = thread_index();
  if (lane >= kWarp) return;
  float top = -INFINITY, total = 0;
  CTR_UNROLLED(4) for (int t = lane; t < length; t += kWarp) top = fmaxf(top, scores[t]);
  CTR_UNROLLED() for (int bits = 1; bits < kWarp; bits *= 2) top = fmaxf(top, exchange(top, bits));
  const auto weight = [&](int t) { return quick_exp2(kLog2E * (scores[t] - top)); };
  CTR_UNROLLED(1) for (int t = lane; t < length; t += kWarp) total += weight(t);
  const float scale = quick_reciprocal(sum_of_lanes(total));
  CTR_UNROLLED(1) for (int t = lane; t < length; t += kWarp) shares[t] = weight(t) * scale;
}

// Turns the gradient of the shares into that of the scores, in place, with zeros for padding.
CTR_DEVICE void through_softmax(const float* shares, int length, int steps, float* gradient) {
  const int lane = thread_index();
  if (lane >= kWarp) return;
  float mean = 0;
  CTR_UNROLLED(4) for (int t = lane; t < length; t += kWarp) mean += shares[t] * gradient[t];
  mean = sum_of_lanes(mean);
  CTR_UNROLLED(1) for (int t = lane; t < steps; t += kWarp) {
    gradient[t] = t < length ? shares[t] * (gradient[t] - mean) : 0;
  }
}

}  // namespace
}  // namespace ctr::cuda
