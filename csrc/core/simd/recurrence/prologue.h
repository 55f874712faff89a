// What does not depend on the state, and so is done for all of a user's steps at once.
#pragma once

#include "core/simd/group.h"
#include "core/simd/lanes.h"
#include "core/simd/product/winograd.h"

namespace ctr {
namespace {

// How many lanes make a task.
constexpr int64_t kBlock = 2 * kLanes;

inline const float* sequence_of(const Recurrence& call, int64_t user) {
  return call.sequence + user * call.steps * call.weights.inputs;
}

// The input's share of every gate: [length, stride].
inline void project(const Recurrence& call, int64_t user, float* projection) {
  const PackedCell& weights = call.weights;
  multiply_rows(weights.input, 0, weights.gates * weights.hidden,
                {sequence_of(call, user), length_of(call, user), weights.inputs}, projection);
}

enum class Softmax {
  kEachLane,
  kAcrossLanes,
  kByAge,  // for each lane, of the scores less the logarithm of their age; the last has age 1
};

// In place, down one column of vectors.
inline void softmax(float* scores, int64_t length, int64_t width, Softmax kind) {
  const bool across = kind == Softmax::kAcrossLanes;
  Vec top = splat(-__builtin_inff());
  for (int64_t t = 0; t < length; ++t) top = at_least(load(scores + t * width), top);
  for (int32_t half = kLanes / 2; across && half > 0; half /= 2)
    top = at_least(shuffled(top, lane_numbers() ^ half), top);
  Vec total{};
  in_groups(length, [&]<int K>(int64_t t) CTR_INLINE {
    const auto shifted =
        Group<K>::of([&](int k) CTR_INLINE { return load(scores + (t + k) * width) - top; });
    exp2(shifted * kLog2E).each([&](int k, Vec weight) CTR_INLINE {
      if (kind == Softmax::kByAge) weight *= 1.0f / (length - t - k);
      store(scores + (t + k) * width, weight);
      total += weight;
    });
  });
  const Vec scale = 1 / (across ? splat(sum_of_lanes(total)) : total);
  for (int64_t t = 0; t < length; ++t) store(scores + t * width, load(scores + t * width) * scale);
}

// The attention of a user's only candidate, a step to a lane. It fills whole vectors.
inline void attend_alone(const Recurrence& call, int64_t user, float* attention) {
  const int64_t length = length_of(call, user), inputs = call.weights.inputs;
  if (length == 0) return;
  if (call.attention == Attention::kScores)
    copy(call.attend + user * call.steps, length, attention);
  for (int64_t t = 0; call.attention == Attention::kDot && t < length; ++t) {
    const float *step = sequence_of(call, user) + t * inputs, *query = call.attend + user * inputs;
    Vec sum{};
    for (int64_t i = 0; i < inputs; i += kLanes)
      sum += load_first(step + i, inputs - i) * load_first(query + i, inputs - i);
    attention[t] = sum_of_lanes(sum);
  }
  store(attention + length, splat(-__builtin_inff()));
  softmax(attention, ceil_div(length, kLanes), kLanes, Softmax::kAcrossLanes);
}

// The attention of `count` candidates from `first` on, a candidate to a lane: [length, width].
// `queries` is scratch, [I, width].
inline void attend(const Recurrence& call, int64_t user, int64_t first, int64_t count,
                   int64_t width, float* queries, float* attention) {
  const int64_t length = length_of(call, user), inputs = call.weights.inputs;
  const int64_t candidate = user * call.candidates + first;
  if (length == 0) return;
  if (call.attention == Attention::kDot) {
    to_lanes(call.attend + candidate * inputs, inputs, count, inputs, queries, width);
    multiply(Product<float>{
        .rows = length,
        .columns = count,
        .depth = inputs,
        .a = sequence_of(call, user),
        .a_row = inputs,
        .a_depth = 1,
        .b = queries,
        .b_row = width,
        .c = attention,
        .c_row = width,
    });
  } else {
    to_lanes(call.attend + candidate * call.steps, call.steps, count, length, attention, width);
  }
  for (int64_t lane = 0; lane < count; lane += kLanes) {
    softmax(attention + lane, length, width, call.search ? Softmax::kByAge : Softmax::kEachLane);
  }
}

}  // namespace
}  // namespace ctr
