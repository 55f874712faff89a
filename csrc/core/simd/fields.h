// Numbers and histories as fields, and products of pairs. A field's values run across the lanes.
#pragma once

#include "core/formulas.h"
#include "core/simd/workspace.h"

namespace ctr {
namespace {

inline void embed_numbers(const EmbedNumbers& shared, int64_t first, int64_t last, float* output) {
  const EmbedNumbers call = shared;  // a copy that the stores cannot alias
  const int64_t columns = call.columns, width = call.width;
  for (int64_t c = 0, first_slot = 0; c < columns; first_slot += call.moduli[c++]) {
    const float center = call.center[c], scale = call.scale[c];
    const auto modulus = static_cast<int32_t>(call.moduli[c]);
    for (int64_t n = first; n < last; ++n) {
      const float x = call.numbers[c * call.count + n];
      const auto [factor, vector] = quantity_of(call, c, center, scale, x);
      const float* code = code_of(call, first_slot, modulus, x);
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
    store_only(output + user * width + i, mean_of(sum, length), width - i);
  }
}

inline void multiply_pairs(const Pairs& shared, bool summed, int64_t first, int64_t last,
                           float* output) {
  const Pairs call = shared;
  const int64_t width = call.width, left_size = call.left_fields * width;
  const int64_t right_size = call.right_fields * width,
                share = ceil_div(left_size, larger(call.pairs, 1));
  for (int64_t row = first; row < last; ++row) {
    // A row is read in no order that the processor could foresee, so the next is asked for.
    const float* next = call.left + smaller(row + 1, last - 1) * left_size;
    for (int64_t pair = 0, asked = 0; pair < call.pairs; ++pair) {
      for (; asked < smaller((pair + 1) * share, left_size); asked += kWidestVector)
        __builtin_prefetch(next + asked);
      const float* left = call.left + row * left_size + call.first[pair] * width;
      const float* right = call.right + row * right_size + call.second[pair] * width;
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
