// Attention, its softmax and the whole time loop of each row, in one launch.
//
//   the block's vectors    | state, even steps | state, odd steps | r h |
//   its feeds              projection [G H], shared by a user's rows; attention [1]
//
// A step reads one state and writes the other, so it needs a single barrier, or two where the
// reset gate comes before the product.
#pragma once

#include <type_traits>

#include "cuda/rows.h"
#include "cuda/softmax.h"

namespace ctr::cuda {
namespace {

struct ForwardJob {
  Rows rows;
  Attention attention;
  int inputs;
  const float* sequence;
  const float* attend;
  Weights weights;
  const float* input_bias;
  const float* recurrent_bias;
  float* output;  // or null, when only the tape is wanted
  Scratch scratch{};

  Needs needs() const { return {3, rows.projection_width() + in_quads(rows.form.attends)}; }
};

struct ForwardUnit {
  float bias[kGates], memory_bias;
  float state, reset, update;
};

// Needs no barrier after it: lane t of the first warp writes step t, and is also the thread that
// requests it for the feed's first chunk.
CTR_DEVICE void attend(const ForwardJob& job, int64_t row, int64_t user, int length) {
  float* attention = job.rows.steps_of(job.rows.attention, row, 1);
  const bool is_dot = job.attention == Attention::kDot;
  if (is_dot) {
    const float* keys = job.rows.steps_of(job.sequence, user, job.inputs);
    const float* query = job.attend + row * job.inputs;
    sum_rows(length, job.inputs, attention,
             [&](int64_t t, int k) { return keys[t * job.inputs + k] * query[k]; });
    __syncthreads();
  }
  softmax(is_dot ? attention : job.rows.steps_of(job.attend, row, 1), length, attention);
}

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
  const int length = rows.histories.length(user);

  if (form.attends) attend(job, row, user, length);  // before the weights fill the registers

  Block block(form, hidden, job.weights, job.scratch.of_this_block());
  float* const states = block.vectors(3);
  float* const gated = states + 2 * block.pitch();
  const auto projection = rows.feed<float4>(block, rows.projection, user, rows.projection_width());
  const auto attention = rows.feed<float>(block, rows.attention, row, form.attends);
  block.each_unit([&](int unit, ForwardUnit& mine) {
    block.put(states + unit, 0);
    CTR_UNROLLED() for (int gate = 0; gate < kGates; ++gate) {
      const int i = form.place(gate) * hidden + unit;
      const bool is_reset = gate == kProposal && !form.resets_first;
      mine.bias[gate] = job.input_bias[i] + (is_reset ? 0 : job.recurrent_bias[i]);
      if (is_reset) mine.memory_bias = job.recurrent_bias[i];
    }
  });

  float* every_state = rows.steps_of(job.output, row, every_state_width);
  float* record = rows.steps_of(rows.tape, row, record_width);
  int turn = 0;
  const auto step = [&](int t, auto resets_first) {
    const float* const state = states + turn;
    float* const next = states + (turn ^= block.pitch());
    const float a = form.attends ? *attention[t] : 1, scale = form.scales_input ? a : 1;

    const auto input = [&](int gate, int unit, const ForwardUnit& mine) {
      return scale * projection[t][form.place(gate) * hidden + unit] + mine.bias[gate];
    };
    const auto open_gates = [&](int unit, ForwardUnit& mine, const ByGate& sums) {
      mine.reset = sigmoid(input(kReset, unit, mine) + sums.of[kReset]);
      mine.update = sigmoid(input(kUpdate, unit, mine) + sums.of[kUpdate]);
    };
    const auto advance = [&](int unit, ForwardUnit& mine, float recurrent, float memory) {
      const float h = mine.state, c = tanh(input(kProposal, unit, mine) + recurrent);
      block.put(next + unit, mine.state = h + form.share(a, mine.update) * (c - h));
      block.put(every_state + unit, mine.state, every_state_width);
      if (!record_width) return;
      const float kept[kSections] = {mine.reset, mine.update, c, memory, h};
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
        advance(unit, mine, sums.of[kProposal], mine.reset * mine.state);
      });
    } else {
      block.each_unit([&](int unit, ForwardUnit& mine) {
        const ByGate sums = block.template multiply<kReset, kProposal>(unit, state, 0);
        open_gates(unit, mine, sums);
        const float memory = sums.of[kProposal] + mine.memory_bias;
        advance(unit, mine, mine.reset * memory, memory);
      });
    }
    __syncthreads();
    every_state += every_state_width;
    record += record_width;
  };
  // Each kind of step has its own loop: a branch inside one would stall its chain of latencies.
  const auto run = [&](auto resets_first) {
    each_step<Block::kChunk, 1>(
        length, [&](int t) { step(t, resets_first); }, projection, attention);
  };
  form.resets_first ? run(std::true_type{}) : run(std::false_type{});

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
