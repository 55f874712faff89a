// Rows that each have their own input: a hidden unit to a lane, and a register tile across rows.
// They are users with few candidates, or candidates that have each searched for their own steps.
//
//                        unit 0 ...            H-1
//   state   user a, 0   [ vector ][ vector ][ vec..]     Users are sorted by length, so the rows
//           user a, 1   [ vector ][ vector ][ vec..]     still running at any step come first, and
//           user b, 0   ...                              padding costs nothing.
//
//   sums    row         [ reset | update | proposal ]    Gates adjoin, which saves the product the
//                                                        padding of all but one of them.
//
// Lanes past H hold whatever lies there. No product reads them, as its depth is exact.
#pragma once

#include "core/simd/product/fixed_point.h"
#include "core/simd/recurrence/prologue.h"
#include "core/simd/recurrence/search.h"
#include "core/simd/recurrence/step.h"

namespace ctr {
namespace {

struct ByUnit {
  const PackedCell& weights;
  int64_t hidden, stride;       // the weights', where no store can alias them
  int64_t lines, lanes;         // the running rows, and padded(H, kLanes)
  const float* step_input;      // a row's projection is at step_input + input_offset[row]
  const float* step_attention;  // and its attention at step_attention[attention_offset[row]]
  const int64_t* input_offset;
  const int64_t* attention_offset;
  float* sums;                                  // [lines, stride]
  const FixedPointRows* fixed_point = nullptr;  // if the product is to use it

  CTR_INLINE int64_t offset(int64_t row, int64_t unit) const { return row * lanes + unit; }
  CTR_INLINE int64_t gate_offset(int gate, int64_t row, int64_t unit) const {
    return row * stride + gate * hidden + unit;
  }
  CTR_INLINE Vec attention(int64_t row, int64_t) const {
    return splat(step_attention[attention_offset[row]]);
  }
  CTR_INLINE Vec per_unit(const float* values, int64_t, int64_t unit) const {
    return load(values + unit);
  }
  CTR_INLINE Vec projection(int gate, int64_t row, int64_t unit) const {
    return load(step_input + input_offset[row] + gate * hidden + unit);
  }
  CTR_INLINE Vec recurrent(int gate, int64_t row, int64_t unit) const {
    return load(sums + gate_offset(gate, row, unit));
  }

  void multiply_state(const float* state, int first_gate, int gates) const {
    const int64_t first = first_gate * hidden, units = gates * hidden;
    if (!fixed_point) {
      return multiply_rows(weights.recurrent, first, units, {state, lines, lanes}, sums + first);
    }
    const FixedPointRows rows = *fixed_point;  // only for cells that take all gates at once
    for (int64_t row = 0; row < lines; ++row) {
      for (int64_t unit = 0; unit < lanes; unit += kLanes) {
        rows.put(row, unit, load(state + offset(row, unit)) * kFixedPointOne);
      }
    }
    rows.multiply(lines, units);
    for (int64_t row = 0; row < lines; ++row) {
      for (int64_t unit = 0; unit < units; unit += kLanes) {
        store(sums + row * stride + unit, rows.sums(row, unit));
      }
    }
  }
};

// A task is a few users with up to `span` of their candidates each, about a register tile of rows.
// A turn is one step of every running row: the same step for all, unless they have searched.
class UserBlock {
 public:
  const Recurrence& call;
  const int64_t span, max_users, max_rows, max_turns;
  const int64_t lanes;      // floats in a state
  const int64_t width;      // floats in one turn of one user's attention
  float* const attention;   // [max_users, max_turns, width]
  float* const projection;  // [max_users, T, stride]
  const int64_t* users = nullptr;
  int64_t user_count = 0, first_candidate = 0, candidates = 0;

  UserBlock(const Recurrence& call, int64_t span, Workspace& workspace)
      : call(call),
        span(span),
        max_users(users_per_task(call)),
        max_rows(max_users * span),
        max_turns(turns_of(call, call.steps)),
        lanes(padded(call.weights.hidden, kLanes)),
        width(call.attention == Attention::kNone     ? 0
              : call.candidates == 1 && !call.search ? 1
                                                     : padded(span, kLanes)),
        attention(workspace.take(max_users * max_turns * width + kLanes)),
        projection(workspace.take(call.steps * max_users * call.weights.stride)),
        queries_(workspace.take(call.weights.inputs * width)),
        input_offset_(workspace.take<int64_t>(max_rows)),
        attention_offset_(workspace.take<int64_t>(max_rows)),
        softmax_(workspace.take(call.search ? max_users * (call.steps + 2) * width : 0)),
        steps_(workspace.take<int32_t>(call.search ? max_users * max_turns * width : 0)),
        largest_(workspace.take(call.search ? (max_turns + 1) * kLanes : 0)) {}

  static int64_t tasks(const Recurrence& call, int64_t span) {
    return ceil_div(call.users, users_per_task(call)) * ceil_div(call.candidates, span);
  }

  void begin(const int64_t* order, int64_t task) {
    const int64_t spans = ceil_div(call.candidates, span), first_user = task / spans * max_users;
    const bool is_projected = users == order + first_user;
    users = order + first_user;
    user_count = smaller(max_users, call.users - first_user);
    first_candidate = task % spans * span;
    candidates = smaller(span, call.candidates - first_candidate);
    for (int64_t slot = 0; slot < user_count; ++slot) {
      if (!is_projected) project(call, users[slot], projection + projection_start(slot));
      float* softmax = call.search ? search(slot).softmax : attention + attention_start(slot);
      if (width == 1) attend_alone(call, users[slot], softmax);
      if (width > 1)
        attend(call, users[slot], first_candidate, candidates, width, queries_, softmax);
      if (call.search) search(slot).pick(largest_);
      for (int64_t n = 0; n < candidates; ++n) {
        input_offset_[slot * candidates + n] = projection_start(slot);
        attention_offset_[slot * candidates + n] = attention_start(slot) + n;
      }
    }
  }

  int64_t rows() const { return user_count * candidates; }
  int64_t length(int64_t slot) const { return length_of(call, users[slot]); }
  int64_t turns(int64_t slot) const { return turns_of(call, length(slot)); }
  int64_t attention_start(int64_t slot) const { return slot * max_turns * width; }
  int64_t projection_start(int64_t slot) const { return slot * call.steps * call.weights.stride; }

  // What a turn's input offsets count from.
  float* step_input(int64_t turn) const {
    return projection + (call.search ? 0 : turn * call.weights.stride);
  }

  Search search(int64_t slot) const {
    float* floor = softmax_ + slot * (call.steps + 2) * width;
    return {
        .length = length(slot),
        .turns = turns(slot),
        .candidates = candidates,
        .width = width,
        .softmax = floor + 2 * width,
        .floor = floor,
        .scale = floor + width,
        .shares = attention + attention_start(slot),
        .steps = steps_ + attention_start(slot),
    };
  }

  // Where a row is among the call's [U, N].
  int64_t position(int64_t row) const {
    return users[row / candidates] * call.candidates + first_candidate + row % candidates;
  }

  // Valid until the next call.
  ByUnit at_turn(int64_t turn, float* sums) {
    const PackedCell& weights = call.weights;
    int64_t running = user_count;
    while (turns(running - 1) <= turn) --running;
    for (int64_t slot = 0; call.search && slot < running; ++slot) {
      const int32_t* steps = steps_ + attention_start(slot) + turn * width;
      const int64_t start = projection_start(slot), stride = weights.stride, count = candidates;
      for (int64_t n = 0; n < count; ++n)
        input_offset_[slot * count + n] = start + steps[n] * stride;
    }
    return {
        .weights = weights,
        .hidden = weights.hidden,
        .stride = weights.stride,
        .lines = running * candidates,
        .lanes = lanes,
        .step_input = step_input(turn),
        .step_attention = attention + turn * width,
        .input_offset = input_offset_,
        .attention_offset = attention_offset_,
        .sums = sums,
    };
  }

 private:
  static int64_t users_per_task(const Recurrence& call) {
    constexpr int64_t kRows = 12;
    return smaller(call.users, ceil_div(kRows, call.candidates));
  }

  float* const queries_;  // [I, width]
  int64_t* const input_offset_;
  int64_t* const attention_offset_;
  // The rest serve a search.
  float* const softmax_;  // [max_users, 2 + T, width], after the floor and the scale
  int32_t* const steps_;  // like `attention`
  float* const largest_;
};

class UserBlocks {
 public:
  UserBlocks(const Recurrence& call, Workspace& workspace)
      : block_(call, span(call), workspace),
        state_(workspace.take(block_.max_rows * block_.lanes)),
        gated_(workspace.take(block_.max_rows * block_.lanes)),
        sums_(workspace.take(block_.max_rows * call.weights.stride)),
        fixed_point_(call.weights.recurrent, block_.max_rows, workspace) {}

  static int64_t tasks(const Recurrence& call) { return UserBlock::tasks(call, span(call)); }

  template <class C>
  void run(const ForwardJob& job, int64_t task) {
    const Recurrence& call = job.call;
    const int64_t hidden = call.weights.hidden, lanes = block_.lanes;
    const auto every_state = [&](int64_t slot, int64_t t) {
      return job.output + (block_.users[slot] * call.steps + t) * hidden;
    };
    block_.begin(job.order, task);
    clear(state_, block_.max_rows * lanes);
    for (int64_t turn = 0; turn < block_.turns(0); ++turn) {
      ByUnit layout = block_.at_turn(turn, sums_);
      if (call.search && call.weights.recurrent.fixed_point.pairs)
        layout.fixed_point = &fixed_point_;
      step<C>(layout, state_, gated_, state_);
      for (int64_t row = 0; !C::kAttends && row < layout.lines; ++row) {
        copy(state_ + row * lanes, hidden, every_state(row, turn));
      }
    }
    for (int64_t row = 0; row < block_.rows(); ++row) {
      if constexpr (C::kAttends) {
        copy(state_ + row * lanes, hidden, job.output + block_.position(row) * hidden);
      } else {
        clear(every_state(row, block_.length(row)), (call.steps - block_.length(row)) * hidden);
      }
    }
  }

 private:
  static int64_t span(const Recurrence& call) { return smaller(call.candidates, kBlock); }

  UserBlock block_;
  float* const state_;
  float* const gated_;
  float* const sums_;
  const FixedPointRows fixed_point_;
};

}  // namespace
}  // namespace ctr
