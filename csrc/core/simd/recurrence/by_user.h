// Many users with one candidate each, or none: by_candidate.h's layout with a user to a lane.
//
//                user a b c ...          Histories are transposed first, and each step projects
//   inputs   t = 0   [I, kBlock]         its own inputs. Users are sorted by length, so few lanes
//            t = 1   [I, kBlock]         run on past their user's last step, and those see zeros.
//            ...
#pragma once

#include "core/simd/recurrence/by_candidate.h"

namespace ctr {
namespace {

struct ByUser : ByCandidate<float> {
  CTR_INLINE Vec projection(int gate, int64_t unit, int64_t lane) const {
    return load(step_input + offset(gate * lines + unit, lane));
  }
};

// A task is a block of users.
class UserLanes {
 public:
  UserLanes(const Recurrence& call, Workspace& workspace)
      : call_(call),
        input_size_(call.weights.inputs * kBlock),
        state_size_(call.weights.hidden * kBlock),
        inputs_(workspace.take(call.steps * input_size_)),
        states_(workspace.take((call.attention == Attention::kNone ? call.steps + 1 : 1) *
                               state_size_)),
        gated_(workspace.take(state_size_)),
        projection_(workspace.take(call.weights.gates * state_size_)),
        sums_(workspace.take(call.weights.gates * state_size_)),
        queries_(workspace.take(input_size_)),
        attention_(workspace.take(call.steps * kBlock)) {}

  static int64_t tasks(const Recurrence& call) { return ceil_div(call.users, kBlock); }

  // Over all blocks, idle lanes add up to about half a vector for each step of the longest history.
  static bool would_fill_lanes(const Recurrence& call) {
    int64_t total = 0, longest = 1;
    for (int64_t user = 0; user < call.users; ++user) {
      total += length_of(call, user);
      longest = larger(longest, length_of(call, user));
    }
    return total >= kBlock * longest;
  }

  template <class C>
  void run(const ForwardJob& job, int64_t task) {
    const PackedCell& weights = call_.weights;
    const int64_t hidden = weights.hidden, row_size = call_.output_shape[1] * hidden;
    users_ = job.order + task * kBlock;
    count_ = smaller(kBlock, call_.users - task * kBlock);
    const auto output = [&](int64_t lane) { return job.output + users_[lane] * row_size; };
    const auto history = [&](int64_t lane) {
      return Row{sequence_of(call_, users_[lane]), length(lane) * weights.inputs};
    };
    to_lanes(count_, history, inputs_, kBlock);
    if constexpr (C::kAttends) attend();

    clear(states_, state_size_);
    float* state = states_;
    for (int64_t t = 0, running = count_;; ++t) {
      for (; running > 0 && length(running - 1) == t; --running) {
        if (C::kAttends) transpose(state + running - 1, kBlock, hidden, 1, output(running - 1), 0);
      }
      if (running == 0) break;
      const int64_t lanes = padded(running, kLanes);
      multiply_columns<kBlock>(weights.input, 0, C::kGates * hidden, inputs_ + t * input_size_,
                               lanes, projection_);
      const ByUser layout{
          {weights, hidden, lanes, projection_, attention_ + t * kBlock, sums_, nullptr}};
      float* next = C::kAttends ? state : state + state_size_;
      step<C>(layout, state, gated_, next);
      state = next;
    }
    if constexpr (!C::kAttends) {
      const auto states = [&](int64_t lane) { return Row{output(lane), length(lane) * hidden}; };
      from_lanes(states_ + state_size_, kBlock, count_, states);
      for (int64_t lane = 0; lane < count_; ++lane) {
        clear(output(lane) + states(lane).size, row_size - states(lane).size);
      }
    }
  }

 private:
  int64_t length(int64_t lane) const { return length_of(call_, users_[lane]); }

  void attend() const {
    const bool is_dot = call_.attention == Attention::kDot;
    const int64_t size = is_dot ? call_.weights.inputs : call_.steps;
    const auto given = [&](int64_t lane) {
      return Row{call_.attend + users_[lane] * size, is_dot ? size : length(lane)};
    };
    to_lanes(count_, given, is_dot ? queries_ : attention_, kBlock);
    for (int64_t lane = 0; lane < count_; lane += kLanes) {
      Words lengths{};
      for (int64_t i = 0; i < smaller(kLanes, count_ - lane); ++i) lengths[i] = length(lane + i);
      in_groups(length(lane), [&]<int K>(int64_t t) CTR_INLINE {
        using G = Group<K>;
        float* scores = attention_ + t * kBlock + lane;
        G sums = is_dot ? 0 : G::of([&](int k) CTR_INLINE { return load(scores + k * kBlock); });
        for (int64_t i = lane; is_dot && i < input_size_; i += kBlock) {
          sums = sums + G::of([&](int k) CTR_INLINE {
                   return load(inputs_ + (t + k) * input_size_ + i) * load(queries_ + i);
                 });
        }
        sums.each([&](int k, Vec sum) CTR_INLINE {
          store(scores + k * kBlock,
                static_cast<int32_t>(t + k) < lengths ? sum : splat(-__builtin_inff()));
        });
      });
      softmax(attention_ + lane, length(lane), kBlock, Softmax::kEachLane);
    }
  }

  const Recurrence& call_;
  const int64_t input_size_, state_size_;
  float* const inputs_;      // [T, I, kBlock]
  float* const states_;      // [H, kBlock]; without attention, for every step and the start
  float* const gated_;       // [H, kBlock]
  float* const projection_;  // [G * H, kBlock]
  float* const sums_;        // [G * H, kBlock]
  float* const queries_;     // [I, kBlock]
  float* const attention_;   // [T, kBlock]
  const int64_t* users_ = nullptr;
  int64_t count_ = 0;
};

}  // namespace
}  // namespace ctr
