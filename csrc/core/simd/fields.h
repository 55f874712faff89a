// Numbers and histories as fields, and products of pairs. A field's values run across the lanes.
#pragma once

#include "core/simd/workspace.h"

namespace ctr {
namespace {

// As in ctr_infer/ops/numbers.py.
constexpr float kLargestStandardised = 1e9f, kLargestCode = 1 << 24;

// The vector of the code that `x` is, or null.
CTR_INLINE inline const float* code_of(const NumberWeights& weights, int64_t first_slot,
                                       int32_t modulus, float x) {
  if (!(__builtin_fabsf(x) < kLargestCode)) return nullptr;
  const int32_t remainder = static_cast<int32_t>(x) % modulus;
  const int64_t slot = first_slot + remainder + (remainder < 0 ? modulus : 0);
  const int64_t row = weights.slot_rows.data[slot];
  const bool is_code = weights.slot_codes.data[slot] == x;
  if (!is_code || row < 0 || row >= weights.code_table.shape[0]) return nullptr;
  return weights.code_table.data + row * weights.code_table.shape[1];
}

inline void embed_numbers(const EmbedNumbers& call, int64_t first, int64_t last, float* output) {
  const NumberWeights weights = call.weights;  // a copy that the stores cannot alias
  const int64_t columns = weights.table.shape[0], width = weights.table.shape[2];
  for (int64_t c = 0, first_slot = 0; c < columns; first_slot += weights.moduli.data[c++]) {
    const float center = weights.center.data[c], scale = weights.scale.data[c];
    const auto modulus = static_cast<int32_t>(weights.moduli.data[c]);
    for (int64_t n = first; n < last; ++n) {
      const float x = call.numbers[c * call.count + n], standard = (x - center) / scale;
      const bool is_known = __builtin_isfinite(x);
      float size = __builtin_fabsf(standard);
      size = size < kLargestStandardised ? size : kLargestStandardised;
      const float factor = is_known ? __builtin_copysignf(__builtin_logf(size + 1), standard) : 1;
      const float* vector = weights.table.data + (2 * c + !is_known) * width;
      const float* code = code_of(weights, first_slot, modulus, x);
      float* to = output + (n * columns + c) * width;
      for (int64_t i = 0; i < width; i += kLanes) {
        const Vec field = load_first(vector + i, width - i) * factor;
        store_only(to + i, code ? field + load_first(code + i, width - i) : field, width - i);
      }
    }
  }
}

inline void mean_of_steps(const MeanOfSteps& call, int64_t user, float* output) {
  const int64_t width = call.output_shape[2], length = length_of(call, user);
  const float* events = call.events + user * call.steps * width;
  for (int64_t i = 0; i < width; i += kLanes) {
    Vec sum{};
    for (int64_t step = 0; step < length; ++step)
      sum += load_first(events + step * width + i, width - i);
    store_only(output + user * width + i, sum / static_cast<float>(larger(length, 1)), width - i);
  }
}

inline void multiply_pairs(const Pairs& shared, bool summed, int64_t first, int64_t last,
                           float* output) {
  const Pairs call = shared;
  const int64_t width = call.width, share = ceil_div(call.left_size, larger(call.pairs, 1));
  for (int64_t row = first; row < last; ++row) {
    // A row is read in no order that the processor could foresee, so the next is asked for.
    const float* next = call.left + smaller(row + 1, last - 1) * call.left_size;
    for (int64_t pair = 0, asked = 0; pair < call.pairs; ++pair) {
      for (; asked < smaller((pair + 1) * share, call.left_size); asked += kWidestVector)
        __builtin_prefetch(next + asked);
      const float* left = call.left + row * call.left_size + call.first[pair] * width;
      const float* right = call.right + row * call.right_size + call.second[pair] * width;
      const int64_t place = row * call.pairs + pair;
      Vec sum{};
      for (int64_t i = 0; i < width; i += kLanes) {
        const Vec product = load_first(left + i, width - i) * load_first(right + i, width - i);
        summed ? void(sum += product) : store_only(output + place * width + i, product, width - i);
      }
      if (summed) output[place] = sum_of_lanes(sum);
    }
  }
}

}  // namespace
}  // namespace ctr
