#include "core/checks.h"
#include "core/workers.h"

namespace ctr {

Activation activation_named(const char* name) {
  return enumerator<Activation>("activation", name,
                                {"relu", "sigmoid", "prelu", "dice", "layer-dice"});
}

Dense describe(const PackedDense& weights, Floats input, Floats offset) {
  expect_shape("input", input, {kAnySize, kAnySize, weights.weight.depth});
  const int64_t users = input.shape[0], candidates = input.shape[1];
  const bool is_shared = offset.rank > 0 && offset.shape[0] == 1;
  expect_shape("offset", offset, {is_shared ? 1 : users, 1, weights.outputs});
  return {
      .weights = weights,
      .users = users,
      .candidates = candidates,
      .input = input.data,
      .offset = offset.data,
      .offset_row = is_shared ? 0 : weights.outputs,
      .output_shape = {users, candidates, weights.outputs},
  };
}

void forward(const Dense& call, float* output, Host& host) {
  const Kernels& kernels = host.kernels();
  run_tasks(kernels.plan_dense(call), host, [&](TaskQueue& queue, void* workspace) {
    kernels.dense(call, output, queue, workspace);
  });
}

}  // namespace ctr
