// The table of kernels for the instruction set CTR_ISA. CMake compiles this file once for each.
#include "core/simd/backward.h"
#include "core/simd/by_candidate.h"
#include "core/simd/mlp.h"

namespace ctr {
namespace {

// Whichever layout leaves fewer lanes idle.
bool goes_by_candidate(const Recurrence& call) {
  const int64_t candidates = call.candidates, hidden = call.weights.hidden;
  if (call.attention == Attention::kNone) return false;
  return candidates > kLanes || kLanes * hidden <= candidates * padded(hidden, kLanes);
}

Plan plan_forward(const Recurrence& call) {
  if (goes_by_candidate(call))
    return {CandidateBlocks::tasks(call), bytes_for<CandidateBlocks>(call)};
  return {UserBlock::tasks(call), bytes_for<UserBlocks>(call)};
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
  with_cell(call.weights.cell, [&]<class C>() {
    if (!goes_by_candidate(call)) {
      drain<UserBlocks>(call, queue, memory,
                        [&](UserBlocks& blocks, int64_t task) { blocks.run<C>(job, task); });
    } else if constexpr (C::kAttends) {
      drain<CandidateBlocks>(call, queue, memory, [&](CandidateBlocks& blocks, int64_t task) {
        call.weights.pairs ? blocks.run<C, int32_t>(job, task) : blocks.run<C, float>(job, task);
      });
    }
  });
}

Plan plan_backward(const Recurrence& call) {
  return {UserBlock::tasks(call), bytes_for<Backward>(call)};
}

void run_backward(const BackwardJob& job, int64_t task, const WeightSums& totals, void* memory) {
  [[maybe_unused]] const FlushDenormals flush;
  Workspace workspace(memory);
  Backward backward(job.call, workspace);
  with_cell(job.call.weights.cell, [&]<class C>() { backward.run<C>(job, task, totals); });
}

Plan plan_mlp(const MlpScores& call) {
  return {MlpBlocks::tasks(call), bytes_for<MlpBlocks>(call)};
}

void run_mlp(const MlpScores& call, float* output, TaskQueue& queue, void* memory) {
  drain<MlpBlocks>(call, queue, memory,
                   [&](MlpBlocks& blocks, int64_t task) { blocks.run(output, task); });
}

}  // namespace

extern const Kernels CTR_ISA;
const Kernels CTR_ISA{CTR_ISA_NAME, plan_forward, run_forward, plan_backward,
                      run_backward, plan_mlp,     run_mlp};

}  // namespace ctr
