// The forward time loop on tensor cores, for many rows. A block takes a band of 16 rows, and each
// of its warps a group of 8 units, whose weights it keeps in registers.
//
//   lane 4 i + j      rows i and i + 8, units 2 j and 2 j + 1 of its warp's group
//   shared memory     | state, even steps | state, odd steps | r h | biases [H] |
//
// A lane's four results are just its part of the next product's left side, so it writes one
// 16-byte word, and reads that lane's word of every group.
//
// Tensor cores multiply float16. Each factor is split into the nearest float16 and what that
// leaves, which together are within 2^-22 of a state. The product is high x low + low x high +
// high x high.
#pragma once

#include "cuda/forward.h"

namespace ctr::cuda {
namespace {

constexpr int kBandRows = 16, kGroupUnits = 8, kLaneValues = 4;

struct Halves {
  uint32_t low, high;
};

CTR_DEVICE Halves split(float first, float second) {
  const uint32_t high = to_halves(first, second);
  const float2 rounded = from_halves(high);
  return {to_halves(first - rounded.x, second - rounded.y), high};
}

CTR_DEVICE uint4 as_factor(const float (&values)[kLaneValues]) {
  const Halves upper = split(values[0], values[1]), lower = split(values[2], values[3]);
  return {upper.high, lower.high, upper.low, lower.low};
}

// The recurrent weights of a warp's units, scaled to suit float16's narrow range.
template <int kGroups>
class GroupWeights {
 public:
  CTR_DEVICE GroupWeights(const ForwardJob& job) {
    const int hidden = job.rows.hidden, unit = thread_index() / 4, first = thread_index() % 4 * 2;
    float values[kGates][2 * kGroups], largest = 1e-20f;
    CTR_UNROLLED() for (int gate = 0; gate < kGates; ++gate) {
      const auto weight = [&](int64_t row, int k) {
        return job.weights.row(job.rows.form, hidden, gate, row)[k];
      };
      CTR_UNROLLED() for (int n = 0; n < 2 * kGroups; ++n) {
        const int k = n / 2 * kGroupUnits + first + n % 2;
        values[gate][n] = term_or_zero(weight, unit, hidden, k, hidden);
        largest = fmaxf(largest, fabsf(values[gate][n]));
      }
    }
    // A power of two, so that scaling rounds nothing.
    worth_ = __uint_as_float(__float_as_uint(largest_of_lanes(largest)) & 0x7f800000) / 16384;
    const float scale = quick_reciprocal(worth_);
    CTR_UNROLLED() for (int gate = 0; gate < kGates; ++gate) {
      CTR_UNROLLED() for (int k = 0; k < kGroups; ++k) {
        halves_[gate][k] = split(scale * values[gate][2 * k], scale * values[gate][2 * k + 1]);
      }
    }
  }

  // What 1 stands for in the sums.
  CTR_DEVICE float worth() const { return worth_; }

  template <int kFirst, int kLast>
  CTR_DEVICE void multiply(const uint4* factors, float (&sums)[kGates][kLaneValues]) const {
    CTR_UNROLLED() for (int group = 0; group < kGroups; ++group) {
      const uint4 factor = factors[group * kWarp + lane_index()];
      CTR_UNROLLED() for (int gate = kFirst; gate <= kLast; ++gate) {
        const Halves weight = halves_[gate][group];
        multiply_halves(sums[gate], factor, uint2{weight.low, weight.high});
        multiply_halves(sums[gate], uint2{factor.x, factor.y}, weight.high);
      }
    }
  }

 private:
  Halves halves_[kGates][kGroups];
  float worth_;
};

// What is settled at compile time. Deciding it in the loop would take registers that the weights
// need.
enum class Loop { kEveryState, kLastState, kSearch, kScalesInput, kResetsFirst };

// One of a lane's two rows. Any past the last repeat it, and store nothing.
struct BandRow {
  int index, length;
  const float* projection;  // from the lane's first unit

  CTR_DEVICE BandRow(const Rows& rows, int place, int unit)
      : index(place < rows.count ? place : rows.count - 1),
        length(rows.turns.length(index / rows.candidates)),
        projection(rows.steps_of(rows.projection + unit, index / rows.candidates,
                                 rows.projection_width())) {}
};

struct alignas(16) QuadOfBiases : Biases {};

// Blocks to a multiprocessor, as many as its registers hold.
CTR_BOTH constexpr int bands_together(int groups, Loop loop) {
  return groups > 5 ? 1 : loop < Loop::kScalesInput ? 4 : 3;
}

template <int kGroups, Loop kLoop>
__global__ __launch_bounds__(kGroups* kWarp,
                             bands_together(kGroups, kLoop)) void run_bands(const ForwardJob job) {
  constexpr bool kAttends = kLoop != Loop::kEveryState;
  constexpr int kPitch = kGroups * kWarp;
  const Rows& rows = job.rows;
  const Form& form = rows.form;
  const int hidden = rows.hidden, width = rows.projection_width(), lane = lane_index();
  const int top = blockIdx.x * kBandRows + lane / 4;
  const int unit = thread_index() / kWarp * kGroupUnits + lane % 4 * 2;
  const GroupWeights<kGroups> weights(job);
  const BandRow own[] = {{rows, top, unit}, {rows, top + kBandRows / 2, unit}};
  const int longest =
      largest_of_lanes(own[0].length > own[1].length ? own[0].length : own[1].length);

  uint4* const states = reinterpret_cast<uint4*>(shared_memory());
  uint4* const gated = states + 2 * kPitch;
  QuadOfBiases* const biases = reinterpret_cast<QuadOfBiases*>(gated + kPitch);
  for (int i = thread_index(); i < 3 * kPitch; i += thread_count()) states[i] = {};
  if (thread_index() < thread_count() / kWarp * kGroupUnits) {
    biases[thread_index()] = {biases_of(job, thread_index() < hidden ? thread_index() : 0)};
  }

  // Value n of a lane is that of row n / 2 and unit n % 2. A unit past the last stays zero.
  float state[kLaneValues] = {};
  const auto store = [&](int t) {
    CTR_UNROLLED() for (int n = 0; n < kLaneValues; ++n) {
      if (top + n / 2 * (kBandRows / 2) >= rows.count || unit + n % 2 >= hidden) continue;
      const int64_t place =
          kAttends ? own[n / 2].index : int64_t{own[n / 2].index} * rows.turns.steps + t;
      job.output[place * hidden + unit + n % 2] = kAttends || t < own[n / 2].length ? state[n] : 0;
    }
  };

  CTR_UNROLLED(1) for (int t = 0; t < longest; ++t) {
    __syncthreads();
    float a[2], inputs[kGates][kLaneValues], sums[kGates][kLaneValues] = {};
    CTR_UNROLLED() for (int i = 0; i < 2; ++i) {
      const int64_t turn = int64_t{own[i].index} * rows.turns.steps + t;
      const int step = kLoop == Loop::kSearch && t < own[i].length ? rows.picked[turn] : t;
      const float* const x = own[i].projection + int64_t{step} * width;
      a[i] = kAttends ? rows.attention[turn] : 1;
      CTR_UNROLLED() for (int n = 0; n < 2 * kGates; ++n) {
        inputs[n / 2][2 * i + n % 2] = (x + form.place(n / 2) * hidden)[n % 2];
      }
    }
    const auto input = [&](int gate, int n) {
      const float scale = kLoop == Loop::kScalesInput ? a[n / 2] : 1;
      return fmaf(scale * exponent_scale(gate), inputs[gate][n], biases[unit + n % 2].of[gate]);
    };
    const auto opened = [&](int gate, int n) {
      return squash(fmaf(exponent_scale(gate) * weights.worth(), sums[gate][n], input(gate, n)));
    };
    const auto is_live = [&](int n) { return t < own[n / 2].length && unit + n % 2 < hidden; };

    const uint4* const before = states + (t & 1) * kPitch;
    if constexpr (kLoop == Loop::kResetsFirst) {
      weights.template multiply<kReset, kUpdate>(before, sums);
      float kept[kLaneValues];
      CTR_UNROLLED() for (int n = 0; n < kLaneValues; ++n) {
        const float product = opened(kReset, n) * state[n];
        kept[n] = is_live(n) ? product : 0;
      }
      gated[thread_index()] = as_factor(kept);
      __syncthreads();
      weights.template multiply<kProposal, kProposal>(gated, sums);
    } else {
      weights.template multiply<kReset, kProposal>(before, sums);
    }
    CTR_UNROLLED() for (int n = 0; n < kLaneValues; ++n) {
      const float memory = fmaf(weights.worth(), sums[kProposal][n], biases[unit + n % 2].memory);
      const float squashed =
          kLoop == Loop::kResetsFirst
              ? opened(kProposal, n)
              : squash(fmaf(opened(kReset, n), kTanhScale * memory, input(kProposal, n)));
      const float next = moved(state[n], form.share(a[n / 2], opened(kUpdate, n)), squashed);
      state[n] = is_live(n) ? next : state[n];
    }
    states[(~t & 1) * kPitch + thread_index()] = as_factor(state);
    if (!kAttends) store(t);
  }
  for (int t = kAttends ? 0 : longest; t < (kAttends ? 1 : rows.turns.steps); ++t) store(t);
}

template <int kGroups>
void launch_bands(const ForwardJob& job, Device& device) {
  const Rows& rows = job.rows;
  const auto kernel = !rows.form.attends       ? run_bands<kGroups, Loop::kEveryState>
                      : rows.form.resets_first ? run_bands<kGroups, Loop::kResetsFirst>
                      : rows.form.scales_input ? run_bands<kGroups, Loop::kScalesInput>
                      : rows.searches()        ? run_bands<kGroups, Loop::kSearch>
                                               : run_bands<kGroups, Loop::kLastState>;
  start(kernel, ceil_div(rows.count, kBandRows), ceil_div(rows.hidden, kGroupUnits) * kWarp,
        kGroups * (3 * kWarp * sizeof(uint4) + kGroupUnits * sizeof(Biases)), device.stream(), job);
}

}  // namespace
}  // namespace ctr::cuda
