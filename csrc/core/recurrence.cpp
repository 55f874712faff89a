#include <numeric>

#include "core/checks.h"
#include "core/workers.h"

namespace ctr {
namespace {

// Users of like length share a task, so its rows end together; and the long tasks start first.
const int64_t* longest_first(const Recurrence& call, Host& host) {
  int64_t* order = allocate<int64_t>(host, call.users);
  std::iota(order, order + call.users, 0);
  std::sort(order, order + call.users, [&](int64_t a, int64_t b) {
    return std::pair(length_of(call, b), a) < std::pair(length_of(call, a), b);
  });
  return order;
}

const float* with_padded_rows(Floats matrix, Host& host) {
  const int64_t rows = matrix.shape[0], width = matrix.shape[1];
  float* copy = allocate_zeros<float>(host, rows * padded(width));
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(matrix.data + row * width, width, copy + row * padded(width));
  }
  return copy;
}

}  // namespace

Cell cell_named(const char* name) {
  return enumerator<Cell>("cell", name, {"gru", "aigru", "agru", "augru", "augru-authors"});
}

Attention attention_named(const char* name) {
  return enumerator<Attention>("attention", name, {"none", "dot", "scores"});
}

Precision precision_named(const char* name) {
  return enumerator<Precision>("precision", name, {"fp32", "int16"});
}

Recurrence describe(const PackedCell& weights, Attention attention, Floats sequence,
                    Lengths lengths, Floats attend, int64_t search) {
  const bool attends = attention != Attention::kNone;
  expect(attends == (weights.cell != Cell::kGru), "every cell but gru needs attention");
  expect(search >= 0, "search must be 0 or more");
  expect(!search || weights.cell == Cell::kAugru || weights.cell == Cell::kAgru,
         "only the cells augru and agru can search");
  expect_shape("sequence", sequence, {kAnySize, kAnySize, weights.inputs});
  const int64_t users = sequence.shape[0], steps = sequence.shape[1];
  expect_shape("lengths", lengths, {users});
  if (attention == Attention::kDot)
    expect_shape("queries", attend, {users, kAnySize, weights.inputs});
  if (attention == Attention::kScores) expect_shape("scores", attend, {users, kAnySize, steps});
  const int64_t candidates = attends ? attend.shape[1] : 1;
  return {
      .weights = weights,
      .attention = attention,
      .users = users,
      .candidates = candidates,
      .steps = steps,
      .sequence = sequence.data,
      .lengths = lengths.data,
      .attend = attend.data,
      .search = search,
      .output_shape = {users, attends ? candidates : steps, weights.hidden},
  };
}

void forward(const Recurrence& call, float* output, Host& host) {
  if (call.users == 0 || call.output_shape[1] == 0) return;
  const Kernels& kernels = host.kernels();
  const ForwardJob job{call, longest_first(call, host), output};
  run_tasks(kernels.plan_forward(call), host,
            [&](TaskQueue& queue, void* workspace) { kernels.forward(job, queue, workspace); });
}

void backward(const Recurrence& call, const CellWeights& weights, Floats output_gradient,
              const Gradients& gradients, Host& host) {
  const int64_t inputs = call.weights.inputs, hidden = call.weights.hidden;
  const int64_t units = call.weights.gates * hidden, stride = call.weights.stride;
  expect_shape("the output's gradient", output_gradient,
               {call.users, call.output_shape[1], hidden});
  if (!call.candidates) std::fill_n(gradients.sequence, call.users * call.steps * inputs, 0.0f);

  const Kernels& kernels = host.kernels();
  const Plan plan = call.users && call.candidates ? kernels.plan_backward(call) : Plan{};
  const BackwardJob job{
      .call = call,
      .order = longest_first(call, host),
      .input_weight = with_padded_rows(weights.input, host),
      .recurrent_weight = with_padded_rows(weights.recurrent, host),
      .output_gradient = output_gradient.data,
      .sequence_gradient = gradients.sequence,
      .attend_gradient = gradients.attend,
  };

  // Each worker has its own sums and a fixed share of the tasks, which makes the total repeatable.
  const int workers = worker_count(plan, host);
  const int64_t size = (inputs + hidden + 2) * stride;
  float* sums = allocate_zeros<float>(host, larger(workers, 1) * size);
  const auto sums_of = [&](size_t worker) {
    float* start = sums + worker * size;
    float* biases = start + (inputs + hidden) * stride;
    return WeightSums{start, start + inputs * stride, biases, biases + stride};
  };
  run_workers(plan, workers, host, [&](size_t worker, void* workspace) {
    for (int64_t task = worker; task < plan.tasks; task += workers) {
      kernels.backward(job, task, sums_of(worker), workspace);
    }
  });
  for (int worker = 1; worker < workers; ++worker) {
    for (int64_t i = 0; i < size; ++i) sums[i] += sums[worker * size + i];
  }

  const auto transpose = [&](const float* from, int64_t width, float* to) {
    for (int64_t unit = 0; unit < units; ++unit) {
      for (int64_t k = 0; k < width; ++k) to[unit * width + k] = from[k * stride + unit];
    }
  };
  const WeightSums total = sums_of(0);
  transpose(total.input, inputs, gradients.input);
  transpose(total.recurrent, hidden, gradients.recurrent);
  transpose(total.input_bias, 1, gradients.input_bias);
  transpose(total.recurrent_bias, 1, gradients.recurrent_bias);
}

}  // namespace ctr
