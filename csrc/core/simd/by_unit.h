// Few candidates for each user: a hidden unit to a lane, and a register tile across users.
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

#include "core/simd/prologue.h"
#include "core/simd/step.h"

namespace ctr {
namespace {

struct ByUnit {
  PackedCell weights;
  int64_t lines, lanes;         // the running rows, and padded(H, kLanes)
  const float* step_input;      // a row's projection is at step_input + input_offset[row]
  const float* step_attention;  // and its attention at step_attention[attention_offset[row]]
  const int64_t* input_offset;
  const int64_t* attention_offset;
  float* sums;  // [lines, stride]

  CTR_INLINE int64_t offset(int64_t row, int64_t unit) const { return row * lanes + unit; }
  CTR_INLINE int64_t gate_offset(int gate, int64_t row, int64_t unit) const {
    return row * weights.stride + gate * weights.hidden + unit;
  }
  CTR_INLINE Vec attention(int64_t row, int64_t) const {
    return splat(step_attention[attention_offset[row]]);
  }
  CTR_INLINE Vec per_unit(const float* values, int64_t, int64_t unit) const {
    return load(values + unit);
  }
  CTR_INLINE Vec projection(int gate, int64_t row, int64_t unit) const {
    return load(step_input + input_offset[row] + gate * weights.hidden + unit);
  }
  CTR_INLINE Vec recurrent(int gate, int64_t row, int64_t unit) const {
    return load(sums + gate_offset(gate, row, unit));
  }

  void multiply_state(const float* state, int first_gate, int gates) const {
    const int64_t hidden = weights.hidden;
    multiply(Product<float>{
        .rows = lines,
        .columns = gates * hidden,
        .depth = hidden,
        .a = state,
        .a_row = lanes,
        .a_depth = 1,
        .b = weights.recurrent + first_gate * hidden,
        .b_row = weights.stride,
        .c = sums + first_gate * hidden,
        .c_row = weights.stride,
    });
  }
};

// A task is a few users with all their candidates, about a register tile of rows.
class UserBlock {
 public:
  const Recurrence& call;
  const int64_t max_users, max_rows;
  const int64_t lanes;      // floats in a state
  const int64_t width;      // floats in one step of one user's attention
  float* const queries;     // [I, width]
  float* const attention;   // [max_users, T, width]
  float* const projection;  // [max_users, T, stride]
  const int64_t* users = nullptr;
  int64_t user_count = 0;

  UserBlock(const Recurrence& call, Workspace& workspace)
      : call(call),
        max_users(users_per_task(call)),
        max_rows(max_users * call.candidates),
        lanes(padded(call.weights.hidden, kLanes)),
        width(call.attention == Attention::kNone ? 0
              : call.candidates == 1             ? 1
                                                 : padded(call.candidates, kLanes)),
        queries(workspace.take(call.weights.inputs * width)),
        attention(workspace.take(max_users * call.steps * width + kLanes)),
        projection(workspace.take(call.steps * max_users * call.weights.stride)),
        input_offset_(workspace.take<int64_t>(max_rows)),
        attention_offset_(workspace.take<int64_t>(max_rows)) {}

  static int64_t tasks(const Recurrence& call) {
    return ceil_div(call.users, users_per_task(call));
  }

  template <class C>
  void begin(const int64_t* order, int64_t task) {
    const int64_t candidates = call.candidates;
    users = order + task * max_users;
    user_count = smaller(max_users, call.users - task * max_users);
    for (int64_t slot = 0; slot < user_count; ++slot) {
      project<C>(call, users[slot], projection + projection_start(slot));
      if (width == 1) attend_alone(call, users[slot], attention + attention_start(slot));
      if (width > 1)
        attend(call, users[slot], 0, candidates, width, queries, attention + attention_start(slot));
      for (int64_t n = 0; n < candidates; ++n) {
        input_offset_[slot * candidates + n] = projection_start(slot);
        attention_offset_[slot * candidates + n] = attention_start(slot) + n;
      }
    }
  }

  int64_t length(int64_t slot) const { return length_of(call, users[slot]); }
  int64_t attention_start(int64_t slot) const { return slot * call.steps * width; }
  int64_t projection_start(int64_t slot) const { return slot * call.steps * call.weights.stride; }
  float* step_input(int64_t t) const { return projection + t * call.weights.stride; }

  // Where a row is among the call's [U, N].
  int64_t position(int64_t row) const {
    return users[row / call.candidates] * call.candidates + row % call.candidates;
  }

  ByUnit at_step(int64_t t, float* sums) const {
    int64_t running = user_count;
    while (length(running - 1) <= t) --running;
    return {call.weights,  running * call.candidates, lanes, step_input(t), attention + t * width,
            input_offset_, attention_offset_,         sums};
  }

 private:
  static int64_t users_per_task(const Recurrence& call) {
    constexpr int64_t kRows = 12;
    return smaller(call.users, ceil_div(kRows, call.candidates));
  }

  int64_t* const input_offset_;
  int64_t* const attention_offset_;
};

class UserBlocks {
 public:
  UserBlocks(const Recurrence& call, Workspace& workspace)
      : block_(call, workspace),
        state_(workspace.take(block_.max_rows * block_.lanes)),
        gated_(workspace.take(block_.max_rows * block_.lanes)),
        sums_(workspace.take(block_.max_rows * call.weights.stride)) {}

  template <class C>
  void run(const ForwardJob& job, int64_t task) {
    const Recurrence& call = job.call;
    const int64_t hidden = call.weights.hidden, lanes = block_.lanes;
    const auto every_state = [&](int64_t slot, int64_t t) {
      return job.output + (block_.users[slot] * call.steps + t) * hidden;
    };
    block_.begin<C>(job.order, task);
    clear(state_, block_.max_rows * lanes);
    for (int64_t t = 0; t < block_.length(0); ++t) {
      const ByUnit layout = block_.at_step(t, sums_);
      step<C>(layout, state_, gated_, state_);
      for (int64_t row = 0; !C::kAttends && row < layout.lines; ++row) {
        copy(state_ + row * lanes, hidden, every_state(row, t));
      }
    }
    for (int64_t row = 0; row < block_.user_count * call.candidates; ++row) {
      if constexpr (C::kAttends) {
        copy(state_ + row * lanes, hidden, job.output + block_.position(row) * hidden);
      } else {
        clear(every_state(row, block_.length(row)), (call.steps - block_.length(row)) * hidden);
      }
    }
  }

 private:
  UserBlock block_;
  float* const state_;
  float* const gated_;
  float* const sums_;
};

}  // namespace
}  // namespace ctr
