// The launches of a recurrence: two for the forward pass, and about a dozen for the backward.
#include "cuda/backward.h"
#include "cuda/forward.h"
#include "cuda/product.h"

namespace ctr::cuda {
namespace {

struct TransposeJob {
  const float* from;  // [G, H, H]
  int64_t hidden, lines;
  float* to;
};

__global__ void transpose_gates(const TransposeJob job) {
  for (int64_t line = blockIdx.x; line < job.lines; line += gridDim.x) {
    const int64_t unit = line % job.hidden;
    for (int64_t k = threadIdx.x; k < job.hidden; k += blockDim.x)
      job.to[line * job.hidden + k] = job.from[(line - unit + k) * job.hidden + unit];
  }
}

// Weights that are read at every step are worth a copy in which neighbouring threads are adjacent.
Weights forward_weights(const Rows& rows, const float* recurrent, Device& device) {
  if (rows.hidden <= kWidestResident) return {recurrent, rows.hidden, 1};
  const int64_t lines = rows.form.gates * rows.hidden;
  float* copy = floats(device, lines * rows.hidden);
  launch(transpose_gates, lines, 128, 0, device, {recurrent, rows.hidden, lines, copy});
  return {copy, 1, rows.hidden};
}

Rows rows_of(const Recurrence& call, Device& device) {
  Rows rows{};
  rows.form = form_of(call.weights.cell);
  rows.histories = {call.lengths, axis(call.steps)};
  rows.candidates = axis(call.candidates);
  rows.count = axis(call.users * call.candidates);
  rows.hidden = axis(call.weights.hidden);
  rows.projection = floats(device, call.users * call.steps * rows.projection_width());
  rows.attention = floats(device, rows.form.attends * rows.count * call.steps);
  return rows;
}

void run_rows(const Recurrence& call, const CellWeights& weights, const Rows& rows, float* output,
              Device& device) {
  const int inputs = axis(call.weights.inputs);
  multiply_by_user(
      {
          .histories = rows.histories,
          .users = call.users,
          .candidates = 1,
          .left = {call.sequence, call.steps * inputs, 0, inputs, 1},
          .right = {weights.input.data, 0, 0, inputs, 1},
          .rows = rows.histories.steps,
          .columns = rows.form.gates * rows.hidden,
          .depth = inputs,
          .steps = Steps::kAreRows,
          .result = rows.projection,
          .pitch = rows.projection_width(),
      },
      device);
  const ForwardJob job{
      .rows = rows,
      .attention = call.attention,
      .inputs = inputs,
      .sequence = call.sequence,
      .attend = call.attend,
      .weights = forward_weights(rows, weights.recurrent.data, device),
      .input_bias = weights.input_bias.data,
      .recurrent_bias = weights.recurrent_bias.data,
      .output = output,
  };
  with_block<ForwardUnit>(
      rows.hidden, [&]<class Block>() { launch_rows<Block>(run_forward<Block>, job, device); });
}

// Each is a sum, over every row and step, of a gate's gradient times what its weights multiplied.
void to_weights(const Recurrence& call, const BackwardJob& job, const Gradients& gradients,
                Device& device) {
  const Rows& rows = job.rows;
  const int hidden = rows.hidden, inputs = call.weights.inputs;
  const int units = job.units(), proposal = units - hidden;
  const auto columns = [&](const float* records, int width, int first) {
    const int64_t row = call.steps * width;
    return Operand{records ? records + first : nullptr, call.candidates * row, row, 1, width};
  };
  const auto gradient = [&](int first) { return columns(job.d_steps, job.step_width(), first); };
  const auto taped = [&](int section) {
    return columns(rows.tape, rows.record_width(), section * hidden);
  };
  const auto outer = [&](Operand left, int lines, Operand right, int width, float* result) {
    multiply_and_sum({.histories = rows.histories,
                      .users = call.users,
                      .candidates = call.candidates,
                      .left = left,
                      .right = right,
                      .rows = lines,
                      .columns = width,
                      .depth = rows.histories.steps,
                      .steps = Steps::kAreDepth,
                      .result = result},
                     device);
  };
  const Operand sequence{call.sequence, call.steps * inputs, 0, 1, inputs};
  outer(gradient(0), units, sequence, inputs, gradients.input);
  outer(gradient(units), proposal, taped(kStateBefore), hidden, gradients.recurrent);
  outer(gradient(units + proposal), hidden, taped(rows.form.resets_first ? kMemory : kStateBefore),
        hidden, gradients.recurrent + int64_t{proposal} * hidden);
  sum({job.d_input_bias, rows.count, units, gradients.input_bias}, device);
  sum({job.d_recurrent_bias, rows.count, units, gradients.recurrent_bias}, device);
}

void to_sequence_and_queries(const Recurrence& call, const CellWeights& weights,
                             const BackwardJob& job, const Gradients& gradients, Device& device) {
  const Rows& rows = job.rows;
  const int inputs = call.weights.inputs, candidates = call.candidates;
  const int64_t steps = call.steps, width = job.step_width();
  Product product{
      .histories = rows.histories,
      .users = call.users,
      .candidates = candidates,
      .left = {job.d_steps, candidates * steps * width, steps * width, width, 1},
      .right = {weights.input.data, 0, 0, 1, inputs},
      .rows = rows.histories.steps,
      .columns = inputs,
      .depth = rows.form.gates * rows.hidden,
      .steps = Steps::kAreRows,
      .result = gradients.sequence,
  };
  multiply_by_user(product, device);
  if (call.attention != Attention::kDot) return;

  // A score is a step times a query, so each gains the score's gradient times the other.
  product.candidates = 1;
  product.left = {job.d_scores, candidates * steps, 0, 1, steps};
  product.right = {call.attend, call.candidates * inputs, 0, 1, inputs};
  product.depth = candidates;
  product.adds = true;
  multiply_by_user(product, device);

  product.left = {job.d_scores, candidates * steps, 0, steps, 1};
  product.right = {call.sequence, steps * inputs, 0, 1, inputs};
  product.rows = candidates;
  product.steps = Steps::kAreDepth;
  product.result = gradients.attend;
  product.adds = false;
  multiply_by_user(product, device);
}

}  // namespace

void forward(const Recurrence& call, const CellWeights& weights, float* output, Device& device) {
  if (call.users == 0 || call.output_shape[1] == 0) return;
  run_rows(call, weights, rows_of(call, device), output, device);
}

void backward(const Recurrence& call, const CellWeights& weights, Floats output_gradient,
              const Gradients& gradients, Device& device) {
  expect_shape("the output's gradient", output_gradient,
               {call.users, call.output_shape[1], call.weights.hidden});
  Rows rows = rows_of(call, device);
  const int64_t pairs = rows.count * call.steps;
  const int64_t biases = rows.count * call.weights.gates * rows.hidden;
  rows.tape = floats(device, pairs * rows.record_width());
  run_rows(call, weights, rows, nullptr, device);

  BackwardJob job{
      .rows = rows,
      .weights = {weights.recurrent.data, 1, rows.hidden},
      .d_output = output_gradient.data,
      .d_steps = nullptr,
      .d_scores = call.attention == Attention::kDot ? floats(device, pairs) : gradients.attend,
      .d_input_bias = floats(device, biases),
      .d_recurrent_bias = floats(device, biases),
  };
  job.d_steps = floats(device, pairs * job.step_width());
  with_block<BackwardUnit>(
      rows.hidden, [&]<class Block>() { launch_rows<Block>(run_backward<Block>, job, device); });
  to_weights(call, job, gradients, device);
  to_sequence_and_queries(call, weights, job, gradients, device);
}

}  // namespace ctr::cuda
