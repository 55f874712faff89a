#include "core/checks.h"
#include "core/workers.h"

namespace ctr {

MlpScores describe(const PackedMlp& weights, Floats keys, Lengths lengths, Floats queries) {
  expect_shape("keys", keys, {kAnySize, kAnySize, weights.inputs});
  const int64_t users = keys.shape[0], steps = keys.shape[1];
  expect_shape("lengths", lengths, {users});
  expect_shape("queries", queries, {users, kAnySize, weights.inputs});
  return {
      .weights = weights,
      .users = users,
      .candidates = queries.shape[1],
      .steps = steps,
      .keys = keys.data,
      .lengths = lengths.data,
      .queries = queries.data,
      .output_shape = {users, queries.shape[1], steps},
  };
}

void forward(const MlpScores& call, float* output, Host& host) {
  if (call.candidates == 0 || call.steps == 0) return;
  const Kernels& kernels = host.kernels();
  run_tasks(kernels.plan_mlp(call), host, [&](TaskQueue& queue, void* workspace) {
    kernels.mlp(call, output, queue, workspace);
  });
}

}  // namespace ctr
