// Picks each candidate's K most attended steps, with a candidate to a lane.
//
//   softmax p  [length, width] --> floor, the (K + 1)-th largest or 0 --> w = max(0, p - floor)
//                                                                              |
//   steps, shares  [turns, width] <-- those with w > 0, oldest first, and w / (sum(w) + 1e-4)
//
// Steps that tie with the floor weigh nothing, so a candidate may have turns to spare. Those get
// step 0 and a share of 0, which leaves the state as it is.
#pragma once

#include "core/simd/group.h"
#include "core/simd/workspace.h"

namespace ctr {
namespace {

// How many steps of a history of this length each candidate evolves over.
inline int64_t turns_of(const Recurrence& call, int64_t length) {
  return call.search ? smaller(call.search, length) : length;
}

// One user's search.
struct Search {
  int64_t length, turns, candidates, width;
  float* softmax;  // [length, width]
  float* floor;    // [width]
  float* scale;    // [width], from w to a share
  float* shares;   // [turns, width]
  int32_t* steps;  // [turns, width]

  // Fills in all that follows `softmax`. `scratch` holds turns + 1 vectors.
  void pick(float* scratch) const {
    clear(shares, turns * width);
    for (int64_t lane = 0; lane < candidates; lane += kLanes) {
      store(floor + lane, turns < length ? first_left_out(lane, scratch) : Vec{});
      collect(lane);
    }
  }

  // From the gradient of `shares` to that of `softmax`.
  void backward(const float* d_shares, float* d_softmax) const {
    clear(d_softmax, length * width);
    for (int64_t n = 0; n < candidates; ++n) {
      float mean = 0, d_floor = 0;
      for (int64_t i = n; i < turns * width; i += width) mean += shares[i] * d_shares[i];
      for (int64_t i = n; i < turns * width && shares[i] != 0; i += width) {
        d_floor -= d_softmax[steps[i] * width + n] = (d_shares[i] - mean) * scale[n];
      }
      int64_t t = turns < length ? 0 : length;
      while (t < length && softmax[t * width + n] != floor[n]) ++t;
      if (t < length) d_softmax[t * width + n] = d_floor;
    }
  }

 private:
  // Each value sinks through a sorted list of the largest so far, so nothing branches on the data.
  Vec first_left_out(int64_t lane, float* largest) const {
    clear(largest, (turns + 1) * kLanes);
    in_groups<8>(length, [&]<int K>(int64_t t) CTR_INLINE {
      auto sinking =
          Group<K>::of([&](int k) CTR_INLINE { return load(softmax + (t + k) * width + lane); });
      for (float* place = largest; place <= largest + turns * kLanes; place += kLanes) {
        Vec held = load(place);
        CTR_UNROLL for (Vec& value : sinking.at) {
          const Vec lower = at_most(value, held);
          held = at_least(value, held);
          value = lower;
        }
        store(place, held);
      }
    });
    return load(largest + turns * kLanes);
  }

  void collect(int64_t first) const {
    const int64_t count = smaller(kLanes, candidates - first);
    const Vec lowest = load(floor + first);
    int64_t taken[kLanes] = {};
    Vec total{};
    for (int64_t start = 0; start < length; start += 32) {
      Bits picked{};  // a bit for each of 32 steps
      for (int64_t t = start; t < smaller(start + 32, length); ++t) {
        const Vec p = load(softmax + t * width + first);
        total += at_least(p - lowest, Vec{});
        picked |= (Bits)(p > lowest) & (uint32_t{1} << (t - start));
      }
      for (int64_t lane = 0; lane < count; ++lane) {
        const int64_t n = first + lane;
        for (uint32_t bits = picked[lane]; bits && taken[lane] < turns; bits &= bits - 1) {
          const int64_t t = start + __builtin_ctz(bits), place = taken[lane]++ * width + n;
          steps[place] = static_cast<int32_t>(t);
          shares[place] = softmax[t * width + n] - floor[n];
        }
      }
    }
    for (int64_t lane = 0; lane < count; ++lane) {
      for (int64_t turn = taken[lane]; turn < turns; ++turn) steps[turn * width + first + lane] = 0;
    }
    // A NaN is never picked, and reaches the state through this.
    const Vec factor = 1 / (total + kSearchSmoothing);
    store(scale + first, factor);
    for (int64_t i = first; i < turns * width; i += width) {
      store(shares + i, load(shares + i) * factor);
    }
  }
};

}  // namespace
}  // namespace ctr
