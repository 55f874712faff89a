// The launches of a recurrence: two or three for the forward pass, and about a dozen for the
// backward.
#include <utility>

#include "cuda/backward.h"
#include "cuda/bands.h"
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

int* integers(Device& device, int64_t count) {
  return reinterpret_cast<int*>(floats(device, count));
}

Rows rows_of(const Recurrence& call, Device& device) {
  Rows rows{};
  rows.form = form_of(call.weights.cell);
  rows.histories = rows.turns = {call.lengths, axis(call.steps)};
  rows.candidates = axis(call.candidates);
  rows.count = axis(call.users * call.candidates);
  rows.hidden = axis(call.weights.hidden);
  // A band reads a whole group of units, even from the last step of all.
  rows.projection = floats(device, call.users * call.steps * rows.projection_width() + kGroupUnits);
  rows.attention = rows.softmax = floats(device, rows.form.attends * rows.count * call.steps);
  if (call.search) {
    rows.turns.steps = smaller(call.search, call.steps);
    rows.attention = floats(device, int64_t{rows.count} * rows.turns.steps);
    rows.picked = integers(device, int64_t{rows.count} * rows.turns.steps);
  }
  return rows;
}

// Fills in the projection, and returns the scores, if the form attends.
const float* project(const Recurrence& call, const CellWeights& weights, const Rows& rows,
                     Device& device) {
  const int inputs = axis(call.weights.inputs), steps = rows.histories.steps;
  const Operand sequence{call.sequence, call.steps * inputs, 0, inputs, 1};
  const Product projection{
      .histories = rows.histories,
      .users = call.users,
      .left = sequence,
      .right = {weights.input.data, 0, 0, inputs, 1},
      .rows = steps,
      .columns = rows.form.gates * rows.hidden,
      .depth = inputs,
      .steps = Steps::kAreRows,
      .result = rows.projection,
      .pitch = rows.projection_width(),
  };
  const bool is_dot = call.attention == Attention::kDot;
  const Product dots{
      .histories = rows.histories,
      .users = is_dot ? call.users : 0,
      .left = {call.attend, call.candidates * inputs, 0, inputs, 1},
      .right = sequence,
      .rows = rows.candidates,
      .columns = steps,
      .depth = inputs,
      .steps = Steps::kAreColumns,
      .result = rows.softmax,
  };
  multiply(device, by_user(projection), by_user(dots));
  return is_dot ? rows.softmax : rows.form.attends ? call.attend : nullptr;
}

// A band's step takes longer than a row's, so bands wait until rows would crowd the GPU.
bool suits_bands(const Rows& rows) {
  return rows.hidden <= 72 && rows.count > 4 * kMultiprocessors;
}

void run_rows(const Recurrence& call, const CellWeights& weights, const Rows& rows, float* output,
              Device& device) {
  ForwardJob job{
      .rows = rows,
      .scores = project(call, weights, rows, device),
      .weights = forward_weights(rows, weights.recurrent.data, device),
      .input_bias = weights.input_bias.data,
      .recurrent_bias = weights.recurrent_bias.data,
      .output = output,
  };
  const bool in_bands = output && suits_bands(rows);  // they write no tape
  if (job.scores && (in_bands || rows.searches())) {
    launch_attention(AttentionJob{rows, std::exchange(job.scores, nullptr)}, device);
  }
  if (in_bands) return (rows.hidden <= 40 ? launch_bands<5> : launch_bands<9>)(job, device);
  with_block<ForwardUnit>(
      rows.hidden, [&]<class Block>() { launch_rows<Block>(run_forward<Block>, job, device); });
}

// Each is a sum, over every row and turn, of a gate's gradient times what its weights multiplied.
void to_recurrent_weights(const Recurrence& call, const BackwardJob& job,
                          const Gradients& gradients, Device& device) {
  const Rows& rows = job.rows;
  const int hidden = rows.hidden, units = job.units(), proposal = units - hidden;
  const auto columns = [&](const float* records, int width, int first) {
    const int64_t row = int64_t{rows.turns.steps} * width;
    return Operand{records ? records + first : nullptr, call.candidates * row, row, 1, width};
  };
  const auto outer = [&](int first, int lines, int section) {
    multiply_and_sum({.histories = rows.turns,
                      .users = call.users,
                      .candidates = call.candidates,
                      .left = columns(job.d_steps, job.step_width(), units + first),
                      .right = columns(rows.tape, rows.record_width(), section * hidden),
                      .rows = lines,
                      .columns = hidden,
                      .depth = rows.turns.steps,
                      .steps = Steps::kAreDepth,
                      .result = gradients.recurrent + int64_t{first} * hidden},
                     device);
  };
  if (rows.form.resets_first) outer(proposal, hidden, kMemory);
  outer(0, rows.form.resets_first ? proposal : units, kStateBefore);
  sum({job.d_input_bias, rows.count, units, gradients.input_bias}, device);
  sum({job.d_recurrent_bias, rows.count, units, gradients.recurrent_bias}, device);
}

// To the input weights and the sequence.
void through_projection(const Recurrence& call, const CellWeights& weights, const BackwardJob& job,
                        const int* turn_of, const Gradients& gradients, Device& device) {
  const int inputs = call.weights.inputs, units = job.units(), steps = job.rows.histories.steps;
  const int64_t user_steps = call.users * steps;
  float* const d_projection = floats(device, user_steps * units);
  launch(sum_turns, user_steps, 128, 0, device, {job, turn_of, user_steps, d_projection});
  multiply_and_sum({.histories = job.rows.histories,
                    .users = call.users,
                    .left = {d_projection, call.steps * units, 0, 1, units},
                    .right = {call.sequence, call.steps * inputs, 0, 1, inputs},
                    .rows = units,
                    .columns = inputs,
                    .depth = steps,
                    .steps = Steps::kAreDepth,
                    .result = gradients.input},
                   device);
  multiply(device, by_user({.histories = job.rows.histories,
                            .users = call.users,
                            .left = {d_projection, call.steps * units, 0, units, 1},
                            .right = {weights.input.data, 0, 0, 1, inputs},
                            .rows = steps,
                            .columns = inputs,
                            .depth = units,
                            .steps = Steps::kAreRows,
                            .result = gradients.sequence}));
}

// A score is a step times a query, so each gains the score's gradient times the other.
void through_dots(const Recurrence& call, const Rows& rows, const float* d_scores,
                  const Gradients& gradients, Device& device) {
  const int inputs = call.weights.inputs, steps = rows.histories.steps;
  const Product to_sequence{
      .histories = rows.histories,
      .users = call.users,
      .left = {d_scores, call.candidates * steps, 0, 1, steps},
      .right = {call.attend, call.candidates * inputs, 0, 1, inputs},
      .rows = steps,
      .columns = inputs,
      .depth = rows.candidates,
      .steps = Steps::kAreRows,
      .result = gradients.sequence,
      .adds = true,
  };
  const Product to_queries{
      .histories = rows.histories,
      .users = call.users,
      .left = {d_scores, call.candidates * steps, 0, steps, 1},
      .right = {call.sequence, call.steps * inputs, 0, 1, inputs},
      .rows = rows.candidates,
      .columns = inputs,
      .depth = steps,
      .steps = Steps::kAreDepth,
      .result = gradients.attend,
  };
  multiply(device, by_user(to_sequence), by_user(to_queries));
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
  const int64_t pairs = rows.count * call.steps, turns = int64_t{rows.count} * rows.turns.steps;
  const int64_t biases = rows.count * call.weights.gates * rows.hidden;
  rows.tape = floats(device, turns * rows.record_width());
  run_rows(call, weights, rows, nullptr, device);

  const bool is_dot = call.attention == Attention::kDot;
  float* const d_scores = is_dot ? floats(device, pairs) : gradients.attend;
  int* const turn_of = integers(device, rows.searches() * pairs);
  BackwardJob job{
      .rows = rows,
      .weights = {weights.recurrent.data, 1, rows.hidden},
      .d_output = output_gradient.data,
      .d_steps = nullptr,
      .d_attention = rows.searches() ? floats(device, turns) : d_scores,
      .d_input_bias = floats(device, biases),
      .d_recurrent_bias = floats(device, biases),
  };
  job.d_steps = floats(device, turns * job.step_width());
  with_block<BackwardUnit>(
      rows.hidden, [&]<class Block>() { launch_rows<Block>(run_backward<Block>, job, device); });
  if (rows.form.attends) {
    launch_attention(AttentionGradientJob{rows, job.d_attention, d_scores, turn_of}, device);
  }
  to_recurrent_weights(call, job, gradients, device);
  through_projection(call, weights, job, turn_of, gradients, device);
  if (is_dot) through_dots(call, rows, d_scores, gradients, device);
}

}  // namespace ctr::cuda
