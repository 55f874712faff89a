// The whole time loop of each row, with a block to a row: the shortest wait for a few rows.
//
//   the block's vectors    | state, even steps | state, odd steps | r h |
//   its feeds              projection [G H], shared by a user's rows; attention [1]
//
// A step reads one state and writes the other, so it needs a single barrier, or two where the
// reset gate comes before the product.
#pragma once

#include <type_traits>

#include "cuda/attention.h"

namespace ctr::cuda {
namespace {

struct ForwardJob {
  Rows rows;
  const float* scores;  // [rows, T], if their softmax has yet to be taken
  Weights weights;
  const float* input_bias;
  const float* recurrent_bias;
  float* output;  // or null, when only the tape is wanted
  Scratch scratch{};

  Needs needs() const { return {3, rows.projection_width() + in_quads(rows.form.attends)}; }
};

// One unit's. The reset gate multiplies `memory`, and the others are scaled for `squash`.
struct Biases {
  float of[kGates], memory;
};

CTR_DEVICE Biases biases_of(const ForwardJob& job, int unit) {
  const Form& form = job.rows.form;
  Biases biases;
  CTR_UNROLLED() for (int gate = 0; gate < kGates; ++gate) {
    const int i = form.place(gate) * job.rows.hidden + unit;
    const float recurrent = job.recurrent_bias[i];
    const bool is_reset = gate == kProposal && !form.resets_first;
    biases.of[gate] = exponent_scale(gate) * (job.input_bias[i] + (is_reset ? 0 : recurrent));
    biases.memory = recurrent;
  }
  return biases;
}

struct ForwardUnit {
  Biases biases;
  float state, reset, update;
};

template <class Block>
__global__ __launch_bounds__(Block::kMostThreads,
                             Block::kTogether) void run_forward(const ForwardJob job) {
  const Rows& rows = job.rows;
  const Form& form = rows.form;
  const int hidden = rows.hidden;
  // What a step stores, besides the next state. Zero for nothing.
  const int every_state_width = job.output && !form.attends ? hidden : 0;
  const int record_width = rows.tape ? rows.record_width() : 0;
  const int64_t row = blockIdx.x, user = blockIdx.x / rows.candidates;
  const int length = rows.turns.length(user);

  Block block(form, hidden, job.weights, job.scratch.of_this_block());
  float* const states = block.vectors(3);
  float* const gated = states + 2 * block.pitch();
  const auto projection =
      block.template feed<float4>(rows.steps_of(rows.projection, user, rows.projection_width()),
                                  rows.projection_width(), rows.picked_by(row));
  float* const shares = rows.turns_of(rows.attention, row, form.attends);
  const auto attention = block.template feed<float>(shares, form.attends);
  block.each_unit([&](int unit, ForwardUnit& mine) {
    block.put(states + unit, 0);
    mine.biases = biases_of(job, unit);
  });
  // No barrier need follow: lane t writes step t, and is also the thread that requests it for the
  // feed's first chunk.
  if (job.scores && thread_index() < kWarp) {
    softmax(rows.steps_of(job.scores, row, 1), length, false, shares);
  }

  float* every_state = rows.steps_of(job.output, row, every_state_width);
  float* record = rows.turns_of(rows.tape, row, record_width);
  int turn = 0;
  const auto step = [&](int t, auto resets_first, auto may_tape) {
    const float* const state = states + turn;
    float* const next = states + (turn ^= block.pitch());
    const float a = form.attends ? *attention[t] : 1, scale = form.scales_input ? a : 1;

    const auto input = [&](int gate, int unit, const ForwardUnit& mine) {
      const float x = projection[t][form.place(gate) * hidden + unit];
      return fmaf(scale * exponent_scale(gate), x, mine.biases.of[gate]);
    };
    const auto open_gates = [&](int unit, ForwardUnit& mine, const ByGate& sums) {
      mine.reset = squash(fmaf(kSigmoidScale, sums.of[kReset], input(kReset, unit, mine)));
      mine.update = squash(fmaf(kSigmoidScale, sums.of[kUpdate], input(kUpdate, unit, mine)));
    };
    // The proposal's recurrent part is `gain` times `product`.
    const auto advance = [&](int unit, ForwardUnit& mine, float gain, float product, float memory) {
      const float h = mine.state;
      const float squashed = squash(fmaf(gain, kTanhScale * product, input(kProposal, unit, mine)));
      block.put(next + unit, mine.state = moved(h, form.share(a, mine.update), squashed));
      block.put(every_state + unit, mine.state, every_state_width);
      if (!decltype(may_tape)::value || !record_width) return;
      const float kept[kSections] = {mine.reset, mine.update, 2 * squashed - 1, memory, h};
      CTR_UNROLLED() for (int section = 0; section < kSections; ++section) {
        block.put(record + (section * hidden + unit), kept[section]);
      }
    };

    if constexpr (decltype(resets_first)::value) {
      block.each_unit([&](int unit, ForwardUnit& mine) {
        open_gates(unit, mine, block.template multiply<kReset, kUpdate>(unit, state, 0));
        block.put(gated + unit, mine.reset * mine.state);
      });
      __syncthreads();
      block.each_unit([&](int unit, ForwardUnit& mine) {
        const ByGate sums = block.template multiply<kProposal, kProposal>(unit, gated, 0);
        advance(unit, mine, 1, sums.of[kProposal], mine.reset * mine.state);
      });
    } else {
      block.each_unit([&](int unit, ForwardUnit& mine) {
        const ByGate sums = block.template multiply<kReset, kProposal>(unit, state, 0);
        open_gates(unit, mine, sums);
        const float memory = sums.of[kProposal] + mine.biases.memory;
        advance(unit, mine, mine.reset, memory, memory);
      });
    }
    __syncthreads();
    every_state += every_state_width;
    if (decltype(may_tape)::value) record += record_width;
  };
  // Each kind of step has its own loop: a branch inside one would stall its chain of latencies.
  const auto run = [&](auto resets_first, auto may_tape) {
    constexpr int kUnrolled = decltype(may_tape)::value ? 1 : Block::kUnrolled;
    each_step<Block::kChunk, 1, kUnrolled>(
        length, [&](int t) { step(t, resets_first, may_tape); }, projection, attention);
  };
  constexpr std::true_type kYes;
  constexpr std::false_type kNo;
  form.resets_first ? run(kYes, kYes) : record_width ? run(kNo, kYes) : run(kNo, kNo);

  if (every_state_width) {
    const int64_t padding = int64_t{rows.histories.steps - length} * hidden;
    for (int64_t i = thread_index(); i < padding; i += thread_count()) every_state[i] = 0;
  } else if (job.output) {
    block.each_unit([&](int unit, ForwardUnit& mine) {
      block.put(job.output + row * hidden + unit, mine.state);
    });
  }
}

}  // namespace
}  // namespace ctr::cuda
