// Back-propagation through each row's time loop, from the tape that the forward kernel wrote.
//
//   the block's vectors    | d reset | d update | d memory |   for even steps, and again for odd
//   its feeds              tape [5 H]; attention [1]; projection [G H] or the output's gradient [H]
//   it writes, each step   | d projection [G H] | d sums [G H] | d attention, by unit [H] |
//
// Only what depends on the order of the steps is here. recurrence.cu turns those records into the
// gradients of the weights, the sequence and the queries, by matrix products.
#pragma once

#include "cuda/attention.h"

namespace ctr::cuda {
namespace {

struct BackwardJob {
  Rows rows;
  Weights weights;  // transposed
  const float* d_output;
  float* d_steps;           // [rows, turns, step_width()]
  float* d_attention;       // [rows, turns], where the form attends
  float* d_input_bias;      // [rows, G H]
  float* d_recurrent_bias;  // [rows, G H]
  Scratch scratch{};

  CTR_BOTH int units() const { return rows.form.gates * rows.hidden; }
  CTR_BOTH int step_width() const { return 2 * units() + rows.hidden; }
  CTR_BOTH int projection_width() const { return rows.form.scales_input * rows.projection_width(); }
  CTR_BOTH int d_output_width() const { return !rows.form.attends * rows.hidden; }
  Needs needs() const {
    return {2 * kGates, rows.record_width() + in_quads(rows.form.attends) + projection_width() +
                            in_quads(d_output_width())};
  }
};

struct BackwardUnit {
  float d_bias[kGates], d_memory_bias;
  float d_state;
};

template <class Block>
__global__ __launch_bounds__(Block::kMostThreads, 1) void run_backward(const BackwardJob job) {
  const Rows& rows = job.rows;
  const Form& form = rows.form;
  const int hidden = rows.hidden, units = job.units(), width = job.step_width();
  const int64_t row = blockIdx.x, user = blockIdx.x / rows.candidates;
  const int length = rows.turns.length(user);

  Block block(form, hidden, job.weights, job.scratch.of_this_block());
  const int pitch = block.pitch();
  float* const vectors = block.vectors(2 * kGates);
  const auto feed = [&]<class Piece>(Piece, const float* array, int64_t index, int width) {
    return block.template feed<Piece>(rows.turns_of(array, index, width), width);
  };
  const auto tape = feed(float4{}, rows.tape, row, rows.record_width());
  const auto attention = feed(float{}, rows.attention, row, form.attends);
  // No cell that needs it can search, so its steps are the turns.
  const auto projection = feed(float4{}, rows.projection, user, job.projection_width());
  const auto d_output = feed(float{}, job.d_output, row, job.d_output_width());
  float* const d_steps = rows.turns_of(job.d_steps, row, width);
  block.each_unit([&](int unit, BackwardUnit& mine) {
    mine.d_state = form.attends ? job.d_output[row * hidden + unit] : 0;
  });

  const auto step = [&](int t) {
    float* const d_sums = vectors + (t & 1) * kGates * pitch;
    float* const record = d_steps + int64_t{t} * width;
    const float a = form.attends ? *attention[t] : 1, scale = form.scales_input ? a : 1;
    const auto taped = [&](int section, int unit) { return tape[t][section * hidden + unit]; };

    // Hands on the gradient of a gate's input side, and of its product with the state. Returns
    // what the first adds to the attention's.
    const auto send = [&](int gate, int unit, BackwardUnit& mine, float d_input, float d_sum) {
      const int i = form.place(gate) * hidden + unit;
      block.put(d_sums + gate * pitch + unit, d_sum);
      block.put(record + i, scale * d_input);
      block.put(record + (units + i), d_sum);
      mine.d_bias[gate] += d_input;
      return form.scales_input ? d_input * projection[t][i] : 0;
    };
    const auto send_reset = [&](int unit, BackwardUnit& mine, float d_reset) {
      const float r = taped(kReset, unit), d_sum = d_reset * r * (1 - r);
      return send(kReset, unit, mine, d_sum, d_sum);
    };

    block.each_unit([&](int unit, BackwardUnit& mine) {
      const float u = taped(kUpdate, unit), c = taped(kProposal, unit), z = form.share(a, u);
      const float d_next = mine.d_state + (form.attends ? 0 : d_output[t][unit]);
      const float d_share = d_next * (c - taped(kStateBefore, unit));
      const float d_update = d_share * form.by_update(a) * u * (1 - u);
      const float d_proposal = d_next * z * (1 - c * c);
      const float d_memory = form.resets_first ? d_proposal : d_proposal * taped(kReset, unit);
      float d_attention = d_share * form.by_attention(u);
      d_attention += send(kUpdate, unit, mine, d_update, d_update);
      d_attention += send(kProposal, unit, mine, d_proposal, d_memory);
      if (!form.resets_first)
        d_attention += send_reset(unit, mine, d_proposal * taped(kMemory, unit));
      block.put(record + (2 * units + unit), d_attention);
      mine.d_memory_bias += d_memory;
      mine.d_state = d_next * (1 - z);
    });
    if (form.resets_first) {
      __syncthreads();
      block.each_unit([&](int unit, BackwardUnit& mine) {
        const ByGate sums = block.template multiply<kProposal, kProposal>(unit, d_sums, pitch);
        send_reset(unit, mine, sums.of[kProposal] * taped(kStateBefore, unit));
        mine.d_state += sums.of[kProposal] * taped(kReset, unit);
      });
    }
    __syncthreads();
    block.each_unit([&](int unit, BackwardUnit& mine) {
      const ByGate sums = block.template multiply<kReset, kProposal>(unit, d_sums, pitch);
      mine.d_state +=
          sums.of[kReset] + sums.of[kUpdate] + (form.resets_first ? 0 : sums.of[kProposal]);
    });
  };
  each_step<Block::kChunk, -1>(length, step, tape, attention, projection, d_output);

  block.each_unit([&](int unit, BackwardUnit& mine) {
    CTR_UNROLLED() for (int gate = 0; gate < kGates; ++gate) {
      const int64_t i = row * units + form.place(gate) * hidden + unit;
      block.put(job.d_input_bias + i, mine.d_bias[gate]);
      block.put(job.d_recurrent_bias + i,
                gate == kProposal ? mine.d_memory_bias : mine.d_bias[gate]);
    }
  });
  if (!form.attends) return;
  sum_rows(length, hidden, rows.turns_of(job.d_attention, row, 1),
           [&](int64_t t, int unit) { return d_steps[t * width + 2 * units + unit]; });
}

struct ProjectionGradientJob {
  BackwardJob backward;
  const int* turn_of;  // [rows, T], with a search
  int64_t user_steps;
  float* d_projection;  // [U, T, G H], at real steps
};

// Adds up the turns that a user's candidates took at each step, in a fixed order.
__global__ void sum_turns(const ProjectionGradientJob job) {
  const Rows& rows = job.backward.rows;
  const int units = job.backward.units(), width = job.backward.step_width();
  for (int64_t place = blockIdx.x; place < job.user_steps; place += gridDim.x) {
    const int64_t user = place / rows.histories.steps, t = place % rows.histories.steps;
    if (t >= rows.histories.length(user)) continue;
    for (int unit = thread_index(); unit < units; unit += thread_count()) {
      float sum = 0;
      CTR_UNROLLED(4) for (int n = 0; n < rows.candidates; ++n) {
        const int64_t row = user * rows.candidates + n;
        const int64_t turn = rows.searches() ? rows.steps_of(job.turn_of, row, 1)[t] : t;
        if (turn != kNoTurn)
          sum += rows.turns_of(job.backward.d_steps, row, width)[turn * width + unit];
      }
      job.d_projection[place * units + unit] = sum;
    }
  }
}

}  // namespace
}  // namespace ctr::cuda
