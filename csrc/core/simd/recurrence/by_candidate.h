// Many candidates for one user: a candidate to a lane.
//
//            candidate 0 1 2 ...            31     No lane idles, whatever H is. Weights and the
//   state   unit 0    [ vector ][ vector ]         user's projection are broadcast, and a block's
//           ...                                    states stay in the first-level cache from the
//           unit H-1  [ vector ][ vector ]         first step to the last.
#pragma once

#include "core/simd/recurrence/prologue.h"
#include "core/simd/recurrence/step.h"

namespace ctr {
namespace {

// Sum is float, or int32_t for the product in 16-bit fixed point.
template <class Sum>
struct ByCandidate {
  static constexpr bool kFixedPoint = Sum(0.5) == 0;

  const PackedCell& weights;
  int64_t lines, lanes;         // H, and the candidates rounded up to whole vectors
  const float* step_input;      // [G * H]
  const float* step_attention;  // [lanes]
  Sum* sums;                    // [G * H, kBlock]
  int32_t* pairs;               // [(H + 1) / 2, kBlock]

  CTR_INLINE int64_t offset(int64_t unit, int64_t lane) const { return unit * kBlock + lane; }
  CTR_INLINE Vec attention(int64_t, int64_t lane) const { return load(step_attention + lane); }
  CTR_INLINE Vec per_unit(const float* values, int64_t unit, int64_t) const {
    return splat(values[unit]);
  }
  CTR_INLINE Vec projection(int gate, int64_t unit, int64_t) const {
    return splat(step_input[gate * lines + unit]);
  }
  CTR_INLINE Vec recurrent(int gate, int64_t unit, int64_t lane) const {
    const auto sum = load(sums + offset(gate * lines + unit, lane));
    if constexpr (kFixedPoint) {
      return __builtin_convertvector(sum, Vec) *
             weights.recurrent.fixed_point.scale[gate * lines + unit];
    } else {
      return sum;
    }
  }

  void multiply_state(const float* state, int first_gate, int gates) const {
    const int64_t first = first_gate * lines, units = gates * lines;
    if constexpr (kFixedPoint) {
      // An odd H pairs its last unit with itself, against a weight of zero.
      for (int64_t unit = 0; unit < lines; unit += 2) {
        const float* low = state + unit * kBlock;
        const float* high = state + smaller(unit + 1, lines - 1) * kBlock;
        CTR_UNROLL for (int64_t lane = 0; lane < kBlock; lane += kLanes) {
          store(pairs + offset(unit / 2, lane),
                to_fixed_point(load(low + lane), load(high + lane)));
        }
      }
      multiply(Product<Sum>{
          .rows = units,
          .columns = lanes,
          .depth = ceil_div(lines, 2),
          .a = weights.recurrent.fixed_point.pairs + first,
          .a_row = 1,
          .a_depth = weights.stride,
          .b = pairs,
          .b_row = kBlock,
          .c = sums + first * kBlock,
          .c_row = kBlock,
      });
    } else {
      multiply_columns<kBlock>(weights.recurrent, first, units, state, lanes,
                               sums + first * kBlock);
    }
  }
};

// A task is one block of one user's candidates.
class CandidateBlocks {
 public:
  CandidateBlocks(const Recurrence& call, Workspace& workspace)
      : call_(call),
        state_(workspace.take(call.weights.hidden * kBlock)),
        gated_(workspace.take(call.weights.hidden * kBlock)),
        sums_(workspace.take(call.weights.gates * call.weights.hidden * kBlock)),
        pairs_(workspace.take<int32_t>(call.weights.hidden * kBlock)),
        queries_(workspace.take(call.weights.inputs * kBlock)),
        attention_(workspace.take(call.steps * kBlock)),
        projection_(workspace.take(call.steps * call.weights.stride)) {}

  static int64_t tasks(const Recurrence& call) {
    return call.users * ceil_div(call.candidates, kBlock);
  }

  template <class C, class Sum>
  void run(const ForwardJob& job, int64_t task) {
    const PackedCell& weights = call_.weights;
    const int64_t blocks = ceil_div(call_.candidates, kBlock), hidden = weights.hidden;
    const int64_t user = job.order[task / blocks], first = task % blocks * kBlock;
    const int64_t count = smaller(kBlock, call_.candidates - first), lanes = padded(count, kLanes);
    if (user != projected_user_) project(call_, user, projection_);
    projected_user_ = user;
    attend(call_, user, first, count, lanes, queries_, attention_);

    clear(state_, hidden * kBlock);
    ByCandidate<Sum> layout{
        weights, hidden, lanes, projection_, attention_, static_cast<Sum*>(sums_), pairs_};
    for (int64_t t = length_of(call_, user); t > 0; --t) {
      step<C>(layout, state_, gated_, state_);
      layout.step_input += weights.stride;
      layout.step_attention += lanes;
    }
    float* output = job.output + (user * call_.candidates + first) * hidden;
    from_lanes(state_, kBlock, count, [=](int64_t n) { return Row{output + n * hidden, hidden}; });
  }

 private:
  const Recurrence& call_;
  float* const state_;
  float* const gated_;
  void* const sums_;
  int32_t* const pairs_;
  float* const queries_;
  float* const attention_;
  float* const projection_;
  int64_t projected_user_ = -1;
};

}  // namespace
}  // namespace ctr
