// The table of kernels for the instruction set CTR_ISA. CMake compiles this file once for each.
#include "core/simd/attention_mlp.h"
#include "core/simd/dense.h"
#include "core/simd/fields.h"
#include "core/simd/lookup.h"
#include "core/simd/recurrence/backward.h"
#include "core/simd/recurrence/by_user.h"

namespace ctr {
namespace {

enum class Layout { kByCandidate, kByUser, kByUnit };

// Whichever leaves the fewest lanes idle.
Layout layout_of(const Recurrence& call) {
  const int64_t candidates = call.candidates, hidden = call.weights.hidden;
  if (call.search) return Layout::kByUnit;
  if (candidates == 1 && UserLanes::would_fill_lanes(call)) return Layout::kByUser;
  const bool are_enough =
      candidates > kLanes || kLanes * hidden <= candidates * padded(hidden, kLanes);
  return call.attention != Attention::kNone && are_enough ? Layout::kByCandidate : Layout::kByUnit;
}

template <class Blocks, class Call>
Plan plan(const Call& call) {
  return {Blocks::tasks(call), bytes_for<Blocks>(call)};
}

Plan plan_forward(const Recurrence& call) {
  const Layout layout = layout_of(call);
  if (layout == Layout::kByUser) return plan<UserLanes>(call);
  return layout == Layout::kByUnit ? plan<UserBlocks>(call) : plan<CandidateBlocks>(call);
}

template <class Blocks, class Call, class Run>
void drain(const Call& call, TaskQueue& queue, void* memory, Run run) {
  [[maybe_unused]] const FlushDenormals flush;
  Workspace workspace(memory);
  Blocks blocks(call, workspace);
  for (int64_t task = next_task(queue); task >= 0; task = next_task(queue)) run(blocks, task);
}

void run_forward(const ForwardJob& job, TaskQueue& queue, void* memory) {
  const Recurrence& call = job.call;
  const Layout layout = layout_of(call);
  with_cell(call.weights.cell, [&]<class C>() {
    if (layout == Layout::kByUser) {
      drain<UserLanes>(call, queue, memory,
                       [&](UserLanes& blocks, int64_t task) { blocks.run<C>(job, task); });
    } else if (layout == Layout::kByUnit) {
      drain<UserBlocks>(call, queue, memory,
                        [&](UserBlocks& blocks, int64_t task) { blocks.run<C>(job, task); });
    } else if constexpr (C::kAttends) {
      drain<CandidateBlocks>(call, queue, memory, [&](CandidateBlocks& blocks, int64_t task) {
        call.weights.recurrent.fixed_point.pairs ? blocks.run<C, int32_t>(job, task)
                                                 : blocks.run<C, float>(job, task);
      });
    }
  });
}

void run_backward(const BackwardJob& job, int64_t task, const WeightSums& totals, void* memory) {
  [[maybe_unused]] const FlushDenormals flush;
  Workspace workspace(memory);
  Backward backward(job.call, workspace);
  with_cell(job.call.weights.cell, [&]<class C>() { backward.run<C>(job, task, totals); });
}

template <class Blocks, class Call>
void run(const Call& call, float* output, TaskQueue& queue, void* memory) {
  drain<Blocks>(call, queue, memory,
                [&](Blocks& blocks, int64_t task) { blocks.run(output, task); });
}

}  // namespace

extern const Kernels CTR_ISA;
const Kernels CTR_ISA{
    .name = CTR_ISA_NAME,
    .wants_balanced_weights = kSpareAdders,
    .plan_forward = plan_forward,
    .forward = run_forward,
    .plan_backward = plan<Backward>,
    .backward = run_backward,
    .plan_mlp = plan<MlpBlocks>,
    .mlp = run<MlpBlocks>,
    .plan_dense = plan<DenseBlocks>,
    .dense = run<DenseBlocks>,
    .look_up = look_up,
    .mean_of_steps = mean_of_steps,
    .pool_by_age = pool_by_age,
    .embed_numbers = embed_numbers,
    .multiply_pairs = multiply_pairs,
};

}  // namespace ctr
