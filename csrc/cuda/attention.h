// From a row's scores to the attention that its turns get, and back. A warp takes a row, a step to
// a lane, so nothing here needs a barrier.
//
//   scores [T] --> softmax [T] --> with a search, the picked steps and their shares [turns]
//
// ctr_infer/ops/search.py defines the search. Steps that tie with its floor weigh nothing, so a row
// may have turns to spare. Those get step 0 and a share of 0, which leaves the state as it is.
#pragma once

#include "cuda/rows.h"

namespace ctr::cuda {
namespace {

// Of the real steps' scores, less the logarithms of their ages if `by_age`. `shares` may be
// `scores`. A NaN reaches every share through the total.
CTR_DEVICE void softmax(const float* scores, int length, bool by_age, float* shares) {
  const int lane = lane_index();
  float top = -INFINITY, total = 0;
  CTR_UNROLLED(4) for (int t = lane; t < length; t += kWarp) top = fmaxf(top, scores[t]);
  top = largest_of_lanes(top);
  const auto weight = [&](int t) {
    return quick_exp2(kLog2E * (scores[t] - top)) * (by_age ? quick_reciprocal(length - t) : 1);
  };
  CTR_UNROLLED(4) for (int t = lane; t < length; t += kWarp) total += weight(t);
  const float scale = quick_reciprocal(sum_of_lanes(total));
  CTR_UNROLLED(1) for (int t = lane; t < length; t += kWarp) shares[t] = weight(t) * scale;
}

// Turns the gradient of the shares into that of the scores, in place, with zeros for padding.
CTR_DEVICE void through_softmax(const float* shares, int length, int steps, float* gradient) {
  const int lane = lane_index();
  float mean = 0;
  CTR_UNROLLED(4) for (int t = lane; t < length; t += kWarp) mean += shares[t] * gradient[t];
  mean = sum_of_lanes(mean);
  CTR_UNROLLED(1) for (int t = lane; t < steps; t += kWarp) {
    gradient[t] = t < length ? shares[t] * (gradient[t] - mean) : 0;
  }
}

constexpr int kNoTurn = -1;

// One row's search through its softmax p. A picked step's share is (p - floor) scale.
class Search {
 public:
  CTR_DEVICE Search(const float* p, int length, int turns) : p_(p), length_(length), turns_(turns) {
    floor_ = turns < length ? first_left_out() : 0;
    float total = 0;
    for (int t = lane_index(); t < length; t += kWarp) total += p[t] <= floor_ ? 0 : p[t] - floor_;
    scale_ = 1 / (sum_of_lanes(total) + kSearchSmoothing);
  }

  // A NaN is never picked, and reaches the state through the scale.
  CTR_DEVICE void pick(int* steps, float* shares) const {
    const int picked = each_step([&](int t, int turn) {
      if (turn != kNoTurn) steps[turn] = t, shares[turn] = (p_[t] - floor_) * scale_;
    });
    for (int turn = picked + lane_index(); turn < turns_; turn += kWarp) {
      steps[turn] = 0, shares[turn] = 0 * scale_;
    }
  }

  // From the gradient of the shares to that of p. Also notes each step's turn.
  CTR_DEVICE void backward(const float* shares, const float* d_shares, float* d_p,
                           int* turn_of) const {
    float mean = 0, d_floor = 0;
    for (int k = lane_index(); k < turns_; k += kWarp) mean += shares[k] * d_shares[k];
    mean = sum_of_lanes(mean);
    each_step([&](int t, int turn) {
      turn_of[t] = turn;
      d_floor -= d_p[t] = turn == kNoTurn ? 0 : (d_shares[turn] - mean) * scale_;
    });
    d_floor = sum_of_lanes(d_floor);
    if (turns_ == length_) return;
    each_where([&](float p) { return p == floor_; },
               [&](int t, int place) {
                 if (place == 0) d_p[t] = d_floor;
               });
  }

 private:
  // Calls body(t, place) for each step, with its place among those that pass or else kNoTurn.
  // Returns how many pass.
  template <class Test, class Body>
  CTR_DEVICE int each_where(Test passes, Body body) const {
    int count = 0;
    CTR_UNROLLED(4) for (int t = lane_index(); t - lane_index() < length_; t += kWarp) {
      const bool passed = t < length_ && passes(p_[t]);
      const uint32_t lanes = ballot(passed), before = lanes & ((1u << lane_index()) - 1);
      if (t < length_) body(t, passed ? count + __popc(before) : kNoTurn);
      count += __popc(lanes);
    }
    return count;
  }

  template <class Body>
  CTR_DEVICE int each_step(Body body) const {
    return each_where([&](float p) { return p > floor_; }, body);
  }

  // The (turns + 1)-th largest p, found a bit at a time: floats from 0 to 1 are in the order of
  // their bits. Once a bound has exactly that many at or above it, the least of those is the one.
  CTR_DEVICE float first_left_out() const {
    uint32_t bound = 0;
    CTR_UNROLLED(1) for (uint32_t bit = 1u << 29; bit; bit >>= 1) {
      const float higher = __uint_as_float(bound | bit);
      const int count = each_where([&](float p) { return p >= higher; }, [](int, int) {});
      if (count > turns_) bound |= bit;
      if (count == turns_ + 1) break;
    }
    float least = 1;
    for (int t = lane_index(); t < length_; t += kWarp) {
      if (p_[t] >= __uint_as_float(bound)) least = fminf(least, p_[t]);
    }
    return -largest_of_lanes(-least);
  }

  const float* const p_;
  const int length_, turns_;
  float floor_, scale_;
};

struct AttentionJob {
  Rows rows;
  const float* scores;  // [rows, T]
};

struct AttentionGradientJob {
  Rows rows;
  const float* d_attention;  // [rows, turns], and with no search the same memory as `d_scores`
  float* d_scores;           // [rows, T]
  int* turn_of;              // [rows, T], with a search
};

CTR_DEVICE void run_row(const AttentionJob& job, int64_t row, int length, int turns) {
  const Rows& rows = job.rows;
  float* const p = rows.steps_of(rows.softmax, row, 1);
  softmax(rows.steps_of(job.scores, row, 1), length, rows.searches(), p);
  if (!rows.searches()) return;
  Search(p, length, turns)
      .pick(rows.turns_of(rows.picked, row, 1), rows.turns_of(rows.attention, row, 1));
}

CTR_DEVICE void run_row(const AttentionGradientJob& job, int64_t row, int length, int turns) {
  const Rows& rows = job.rows;
  const float* const p = rows.steps_of(rows.softmax, row, 1);
  float* const d_scores = rows.steps_of(job.d_scores, row, 1);
  if (rows.searches()) {
    Search(p, length, turns)
        .backward(rows.turns_of(rows.attention, row, 1), rows.turns_of(job.d_attention, row, 1),
                  d_scores, rows.steps_of(job.turn_of, row, 1));
  }
  through_softmax(p, length, rows.histories.steps, d_scores);
}

constexpr int kAttentionWarps = 4;

template <class Job>
__global__ __launch_bounds__(kAttentionWarps* kWarp) void run_attention(const Job job) {
  const Rows& rows = job.rows;
  const int first = blockIdx.x * kAttentionWarps + thread_index() / kWarp;
  for (int row = first; row < rows.count; row += gridDim.x * kAttentionWarps) {
    const int user = row / rows.candidates;
    run_row(job, row, rows.histories.length(user), rows.turns.length(user));
  }
}

template <class Job>
void launch_attention(const Job& job, Device& device) {
  const int64_t tasks = ceil_div(job.rows.count, kAttentionWarps);
  launch(run_attention<Job>, tasks, kAttentionWarps * kWarp, 0, device, job);
}

}  // namespace
}  // namespace ctr::cuda
