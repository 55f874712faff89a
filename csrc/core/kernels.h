// The seam between the code that is compiled once and the code in simd/, which is compiled once
// per instruction set. Functions defined here are static, so the linker cannot swap a copy that
// needs AVX-512 for one that does not.
#pragma once

#include "core/attention_mlp.h"
#include "core/dense.h"
#include "core/fields.h"
#include "core/recurrence.h"

namespace ctr {

// Rows are padded for the widest vector, so that one packing serves every instruction set.
constexpr int64_t kWidestVector = 16;
constexpr int64_t kAlignment = kWidestVector * sizeof(float);

// sigmoid(x) = 1 / (1 + 2^(kSigmoidScale x)), and tanh(x) = 2 / (1 + 2^(kTanhScale x)) - 1.
constexpr float kLog2E = 1.4426950408889634f;
constexpr float kSigmoidScale = -kLog2E;
constexpr float kTanhScale = -2 * kLog2E;

// A state, which lies in [-1, 1], times this is its 16-bit form.
constexpr float kFixedPointOne = 16384;
// A dense layer's inputs, which have no bound, are scaled to a vector of this length.
constexpr float kFixedPointLength = 32760;

static constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static constexpr int64_t larger(int64_t a, int64_t b) { return a < b ? b : a; }
static constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static constexpr int64_t padded(int64_t count, int64_t unit = kWidestVector) {
  return ceil_div(count, unit) * unit;
}

template <class Call>
static int64_t length_of(const Call& call, int64_t user) {
  return larger(0, smaller(call.lengths[user], call.steps));
}

// Hands out the numbers 0 to tasks - 1, each once, to whichever worker asks; then -1.
class TaskQueue;
int64_t next_task(TaskQueue& queue);

struct Plan {
  int64_t tasks;
  size_t workspace_bytes;  // for each worker
};

struct ForwardJob {
  const Recurrence& call;
  const int64_t* order;  // the users, longest history first
  float* output;
};

// One worker's share of the weights' gradients, transposed like PackedCell but not scaled.
struct WeightSums {
  float* input;
  float* recurrent;
  float* input_bias;
  float* recurrent_bias;
};

struct BackwardJob {
  const Recurrence& call;
  const int64_t* order;
  const float* input_weight;      // [G * H, padded(I)]
  const float* recurrent_weight;  // [G * H, padded(H)]
  const float* output_gradient;
  float* sequence_gradient;
  float* attend_gradient;
};

struct Kernels {
  const char* name;
  bool wants_balanced_weights;
  Plan (*plan_forward)(const Recurrence&);
  void (*forward)(const ForwardJob&, TaskQueue&, void* workspace);
  Plan (*plan_backward)(const Recurrence&);
  void (*backward)(const BackwardJob&, int64_t task, const WeightSums&, void* workspace);
  Plan (*plan_mlp)(const MlpScores&);
  void (*mlp)(const MlpScores&, float* output, TaskQueue&, void* workspace);
  Plan (*plan_dense)(const Dense&);
  void (*dense)(const Dense&, float* output, TaskQueue&, void* workspace);
  void (*look_up)(const Lookup&, int64_t first, int64_t last, float* output);
  void (*mean_of_steps)(const MeanOfSteps&, int64_t user, float* output);
  void (*pool_by_age)(const PoolByAge&, int64_t user, float* output, float* workspace);
  void (*embed_numbers)(const EmbedNumbers&, int64_t first, int64_t last, float* output);
  void (*multiply_pairs)(const Pairs&, bool summed, int64_t first, int64_t last, float* output);
};

}  // namespace ctr
