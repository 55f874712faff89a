// Back-propagation through time, for one block of users in by_unit.h's layout.
//
//   forward, t = 0 ... T-1    keeps each step's states and gates (the tape)
//   back,    t = T-1 ... 0    gradients of the state, the attention, the recurrent weights,
//                             and the projection, which it overwrites
//   then, for each user       through the projection, the search and the softmax, all steps at once
#pragma once

#include "core/simd/product/leftover.h"
#include "core/simd/recurrence/by_unit.h"

namespace ctr {
namespace {

class Backward {
 public:
  Backward(const Recurrence& call, Workspace& workspace)
      : call_(call),
        weights_(call.weights),
        block_(call, call.candidates, workspace),
        state_size_(block_.max_rows * block_.lanes),
        sums_size_(block_.max_rows * weights_.stride),
        states_(workspace.take((block_.max_turns + 1) * state_size_)),
        gates_(workspace.take(block_.max_turns * kTaped * state_size_)),
        sums_(workspace.take(sums_size_)),
        gated_(workspace.take(state_size_)),
        d_state_(workspace.take(state_size_)),
        d_gated_(workspace.take(state_size_)),
        d_lanes_(workspace.take(block_.max_rows * kLanes)),
        d_sums_(workspace.take(sums_size_)),
        d_input_(workspace.take(sums_size_)),
        d_attention_(workspace.take(block_.max_users * block_.max_turns * block_.width)),
        d_softmax_(workspace.take(call.search ? call.steps * block_.width : 0)),
        d_sequence_(workspace.take(call.steps * padded(weights_.inputs))),
        queries_(workspace.take(call.candidates * padded(weights_.inputs))),
        input_weight_(weights_.gates * weights_.hidden, weights_.inputs, weights_.hidden,
                      workspace),
        recurrent_weight_(weights_.gates * weights_.hidden, weights_.hidden, weights_.hidden,
                          workspace) {}

  static int64_t tasks(const Recurrence& call) { return UserBlock::tasks(call, call.candidates); }

  template <class C>
  void run(const BackwardJob& job, int64_t task, const WeightSums& totals) {
    block_.begin(job.order, task);
    input_weight_.pack(job.input_weight);
    recurrent_weight_.pack(job.recurrent_weight);
    const int64_t longest = block_.turns(0), hidden = weights_.hidden, lanes = block_.lanes;
    clear(states_, state_size_);
    for (int64_t t = 0; t < longest; ++t) {
      float* state = states_ + t * state_size_;
      step<C, true>(block_.at_turn(t, sums_), state, gated_, state + state_size_, tape_at(t));
    }

    // Candidates that have searched visit a step at different turns, so their gradients add up.
    for (int64_t slot = 0; call_.search && slot < block_.user_count; ++slot) {
      clear(block_.projection + block_.projection_start(slot),
            block_.length(slot) * weights_.stride);
    }
    clear(d_state_, state_size_);
    for (int64_t row = 0; C::kAttends && row < block_.rows(); ++row) {
      copy(job.output_gradient + block_.position(row) * hidden, hidden, d_state_ + row * lanes);
    }
    for (int64_t t = longest - 1; t >= 0; --t) {
      const ByUnit layout = block_.at_turn(t, sums_);
      for (int64_t row = 0; !C::kAttends && row < layout.lines; ++row) {
        const float* gradient =
            job.output_gradient + (block_.users[row] * call_.steps + t) * hidden;
        float* d_state = d_state_ + row * lanes;
        for (int64_t i = 0; i < hidden; i += kLanes) {
          store(d_state + i, load(d_state + i) + load_first(gradient + i, hidden - i));
          // Processors do not foresee a dozen streams that run backwards.
          if (t >= 2) __builtin_prefetch(gradient - 2 * hidden + i);
        }
      }
      step_back<C>(layout, tape_at(t), states_ + t * state_size_, totals);
      gather<C>(layout, t, totals);
    }
    for (int64_t slot = 0; slot < block_.user_count; ++slot) finish<C>(job, slot, totals);
  }

 private:
  static constexpr int64_t kTaped = sizeof(Tape) / sizeof(float*);

  Tape tape_at(int64_t t) const {
    float* first = gates_ + t * kTaped * state_size_;
    return {first, first + state_size_, first + 2 * state_size_, first + 3 * state_size_};
  }

  // Turns d_state_ from the gradient after this step into the one before it. Leaves the gradients
  // of the gates' recurrent and input sides in d_sums_ and d_input_, and of the attention, still
  // to be summed across lanes, in d_lanes_.
  template <class C>
  void step_back(const ByUnit& layout, const Tape tape, const float* state,
                 const WeightSums& totals) {
    constexpr int kProposal = C::kGates - 1;
    const int64_t hidden = weights_.hidden;
    const auto put = [&](const auto& at, float* rows, int gate, const auto& values) CTR_INLINE {
      values.each([&](int k, Vec value) CTR_INLINE {
        store_first(rows + at.layout.gate_offset(gate, at.line + k, at.lane), value,
                    hidden - at.lane);
      });
    };
    const auto put_both = [&](const auto& at, int gate, const auto& values) CTR_INLINE {
      put(at, d_sums_, gate, values);
      put(at, d_input_, gate, values);
    };

    clear(d_lanes_, layout.lines * kLanes);
    for_each_vector<C>(layout, [&](const auto& at) CTR_INLINE {
      const auto a = at.attention(), r = at.read(tape.reset), c = at.read(tape.proposal);
      const auto u = C::kGates == 3 ? at.read(tape.update) : 1;
      const auto h = at.read(state), d_next = at.read(d_state_), share = C::share(a, u);
      const auto d_share = d_next * (c - h);
      const auto d_proposal = d_next * share * (1 - c * c);
      const auto d_update = d_share * C::by_update(a, u) * u * (1 - u);
      auto d_attention = d_share * C::by_attention(a, u);
      at.write(d_state_, d_next * (1 - share));
      if constexpr (C::kGates == 3) put_both(at, kUpdate, d_update);
      if constexpr (C::kResetsFirst) {
        put_both(at, kProposal, d_proposal);
        at.write(gated_, r * h);
      } else {
        const auto d_reset = d_proposal * at.read(tape.memory) * (1 / kTanhScale) * r * (1 - r);
        put_both(at, kReset, d_reset);
        put(at, d_input_, kProposal, d_proposal);
        put(at, d_sums_, kProposal, d_proposal * r);
        if constexpr (C::kScalesInput) {
          d_attention = (d_reset * at.projection(kReset) + d_update * at.projection(kUpdate)) *
                            (1 / kSigmoidScale) +
                        d_proposal * at.projection(kProposal) * (1 / kTanhScale);
        }
      }
      if constexpr (C::kAttends) {
        d_attention.each([&](int k, Vec value) CTR_INLINE {
          float* sum = d_lanes_ + (at.line + k) * kLanes;
          store(sum, load(sum) + (first_lanes(hidden - at.lane) ? value : Vec{}));
        });
      }
    });

    if constexpr (C::kResetsFirst) {
      clear(d_gated_, layout.lines * layout.lanes);
      through_product(layout, kProposal, 1, gated_, d_gated_, totals);
      for_each_vector<C>(layout, [&](const auto& at) CTR_INLINE {
        const auto r = at.read(tape.reset), d_gated = at.read(d_gated_);
        put_both(at, kReset, d_gated * at.read(state) * r * (1 - r));
        at.write(d_state_, at.read(d_state_) + d_gated * r);
      });
    }
    through_product(layout, 0, C::kResetsFirst ? 2 : C::kGates, state, d_state_, totals);
  }

  // The reverse of ByUnit::multiply_state: adds to the gradients of its operand and its weights.
  void through_product(const ByUnit& layout, int first_gate, int gates, const float* operand,
                       float* d_operand, const WeightSums& totals) {
    const int64_t hidden = weights_.hidden, stride = weights_.stride;
    const int64_t first = first_gate * hidden, units = gates * hidden;
    recurrent_weight_.multiply_from(first, {
                                               .rows = layout.lines,
                                               .columns = hidden,
                                               .depth = units,
                                               .a = d_sums_ + first,
                                               .a_row = stride,
                                               .a_depth = 1,
                                               .c = d_operand,
                                               .c_row = layout.lanes,
                                               .start = d_operand,
                                               .start_row = layout.lanes,
                                           });
    // Whole vectors are added, so a later gate in the last of them must count as zero.
    float* d_weights = totals.recurrent + first;
    const float* d_sums = d_sums_ + first;
    if (first_gate + gates < weights_.gates) {
      for (int64_t row = 0; row < layout.lines; ++row) {
        clear(layout.sums + row * stride + units, padded(units, kLanes) - units);
        copy(d_sums + row * stride, units, layout.sums + row * stride);
      }
      d_sums = layout.sums;  // which only the forward pass needed
    }
    multiply(Product<float>{
        .rows = hidden,
        .columns = units,
        .depth = layout.lines,
        .a = operand,
        .a_row = 1,
        .a_depth = layout.lanes,
        .b = d_sums,
        .b_row = stride,
        .c = d_weights,
        .c_row = stride,
        .start = d_weights,
        .start_row = stride,
    });
  }

  // Sums one step's gradients over rows, and over each user's candidates.
  template <class C>
  void gather(const ByUnit& layout, int64_t t, const WeightSums& totals) {
    const int64_t stride = weights_.stride, candidates = call_.candidates;
    static constexpr float kOne = 1;
    const auto sum = [&](const float* rows, int64_t count, const float* factors, const float* start,
                         float* to) {
      multiply(Product<float>{
          .rows = 1,
          .columns = C::kGates * weights_.hidden,
          .depth = count,
          .a = factors ? factors : &kOne,
          .a_row = 0,
          .a_depth = factors ? 1 : 0,
          .b = rows,
          .b_row = stride,
          .c = to,
          .c_row = 0,
          .start = start,
      });
    };
    sum(d_sums_, layout.lines, nullptr, totals.recurrent_bias, totals.recurrent_bias);
    sum(d_input_, layout.lines, nullptr, totals.input_bias, totals.input_bias);
    for (int64_t row = 0; row < layout.lines; row += call_.search ? 1 : candidates) {
      float* d_projection = block_.step_input(t) + layout.input_offset[row];
      if (call_.search) {
        sum(d_input_ + row * stride, 1, nullptr, d_projection, d_projection);
        continue;
      }
      if (candidates == 1 && !C::kScalesInput) {
        copy(d_input_ + row * stride, padded(C::kGates * weights_.hidden, kLanes), d_projection);
        continue;
      }
      const float* attention = layout.step_attention + layout.attention_offset[row];
      sum(d_input_ + row * stride, candidates, C::kScalesInput ? attention : nullptr, nullptr,
          d_projection);
    }
    for (int64_t row = 0; C::kAttends && row < layout.lines; ++row) {
      d_attention_[t * block_.width + layout.attention_offset[row]] =
          sum_of_lanes(load(d_lanes_ + row * kLanes));
    }
  }

  template <class C>
  void finish(const BackwardJob& job, int64_t slot, const WeightSums& totals) {
    const int64_t user = block_.users[slot], length = block_.length(slot);
    const int64_t inputs = weights_.inputs, stride = weights_.stride;
    const int64_t units = C::kGates * weights_.hidden;
    const float* d_projection = block_.projection + block_.projection_start(slot);
    multiply(Product<float>{
        .rows = inputs,
        .columns = units,
        .depth = length,
        .a = sequence_of(call_, user),
        .a_row = 1,
        .a_depth = inputs,
        .b = d_projection,
        .b_row = stride,
        .c = totals.input,
        .c_row = stride,
        .start = totals.input,
        .start_row = stride,
    });
    input_weight_.multiply_from(0, {
                                       .rows = length,
                                       .columns = inputs,
                                       .depth = units,
                                       .a = d_projection,
                                       .a_row = stride,
                                       .a_depth = 1,
                                       .c = d_sequence_,
                                       .c_row = padded(inputs),
                                   });
    if (C::kAttends) through_attention(job, slot);
    float* gradient = job.sequence_gradient + user * call_.steps * inputs;
    for (int64_t t = 0; t < length; ++t)
      copy(d_sequence_ + t * padded(inputs), inputs, gradient + t * inputs);
    clear(gradient + length * inputs, (call_.steps - length) * inputs);
  }

  void through_attention(const BackwardJob& job, int64_t slot) {
    const int64_t user = block_.users[slot], length = block_.length(slot), width = block_.width;
    const int64_t candidates = call_.candidates, inputs = weights_.inputs;
    const float* attention = block_.attention + block_.attention_start(slot);
    float* d_scores = d_attention_ + block_.attention_start(slot);
    if (call_.search) {
      const Search search = block_.search(slot);
      search.backward(d_scores, d_softmax_);
      attention = search.softmax, d_scores = d_softmax_;
    }
    if (width == 1) {
      float mean = 0;
      for (int64_t t = 0; t < length; ++t) mean += attention[t] * d_scores[t];
      for (int64_t t = 0; t < length; ++t) d_scores[t] = attention[t] * (d_scores[t] - mean);
    }
    for (int64_t lane = 0; width > 1 && lane < width; lane += kLanes) {
      Vec mean{};
      for (int64_t i = lane; i < length * width; i += width)
        mean += load(attention + i) * load(d_scores + i);
      for (int64_t i = lane; i < length * width; i += width) {
        store(d_scores + i, load(attention + i) * (load(d_scores + i) - mean));
      }
    }
    if (call_.attention == Attention::kScores) {
      float* gradient = job.attend_gradient + user * candidates * call_.steps;
      clear(gradient, candidates * call_.steps);
      return transpose(d_scores, width, length, candidates, gradient, call_.steps);
    }
    const int64_t first = user * candidates * inputs;
    for (int64_t n = 0; n < candidates; ++n) {
      copy(call_.attend + first + n * inputs, inputs, queries_ + n * padded(inputs));
    }
    multiply(Product<float>{
        .rows = length,
        .columns = inputs,
        .depth = candidates,
        .a = d_scores,
        .a_row = width,
        .a_depth = 1,
        .b = queries_,
        .b_row = padded(inputs),
        .c = d_sequence_,
        .c_row = padded(inputs),
        .start = d_sequence_,
        .start_row = padded(inputs),
    });
    const float* sequence = sequence_of(call_, user);
    for (int64_t n = 0; n < candidates; ++n) {
      for (int64_t i = 0; i < inputs; i += kLanes) {
        Vec sum{};
        for (int64_t t = 0; t < length; ++t)
          sum += d_scores[t * width + n] * load_first(sequence + t * inputs + i, inputs - i);
        store(queries_ + i, sum);
      }
      copy(queries_, inputs, job.attend_gradient + first + n * inputs);
    }
  }

  const Recurrence& call_;
  const PackedCell& weights_;
  UserBlock block_;
  const int64_t state_size_, sums_size_;
  float* const states_;       // [turns + 1, rows, lanes]
  float* const gates_;        // [turns, kTaped, rows, lanes]
  float* const sums_;         // [rows, stride]
  float* const gated_;        // [rows, lanes]
  float* const d_state_;      // [rows, lanes]
  float* const d_gated_;      // [rows, lanes]
  float* const d_lanes_;      // [rows, kLanes]
  float* const d_sums_;       // [rows, stride]
  float* const d_input_;      // [rows, stride]
  float* const d_attention_;  // [users, turns, width]
  float* const d_softmax_;    // [T, width], in a search
  float* const d_sequence_;   // [T, padded(I)]
  float* const queries_;      // [N, padded(I)]
  RightOperand input_weight_, recurrent_weight_;
};

}  // namespace
}  // namespace ctr
