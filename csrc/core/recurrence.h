// The GRU family over histories of different lengths, with attention and its softmax fused in.
//
//   sequence [U, T, I] --+--> input projection, once per user ---+
//                        |                                       +--> cell, T times --> output
//   queries  [U, N, I] --+--> dot products --> masked softmax ---+
//   or scores [U, N, T] -----------------------^
//
// With attention the output is each candidate's last state, [U, N, H]. Without, it is every
// state, [U, T, H], and zero past a user's length. With a search, each candidate's cell runs over
// only its most attended steps. ctr_infer/ops/recurrence.py and search.py are the references.
// A wrong shape throws std::invalid_argument.
#pragma once

#include "core/matrix.h"

namespace ctr {

enum class Cell { kGru, kAigru, kAgru, kAugru, kAugruAuthors };
enum class Attention { kNone, kDot, kScores };

Cell cell_named(const char* name);
Attention attention_named(const char* name);

// torch.nn.GRU's layout: G gates of H rows each, in the order reset, update, proposal. AGRU has
// no update gate.
struct CellWeights {
  Floats input;           // [G * H, I]
  Floats recurrent;       // [G * H, H]
  Floats input_bias;      // [G * H]
  Floats recurrent_bias;  // [G * H]
};

// The weights as the forward pass reads them, scaled so that each activation starts from a power
// of two. Rows are `stride` long and zero beyond G * H.
struct PackedCell {
  Cell cell;
  int64_t inputs, hidden, gates, stride;
  PackedMatrix input;          // with `bias`, unless attention scales the input
  PackedMatrix recurrent;      // with no bias
  const float* bias;           // [stride], everything that adds to the input projection
  const float* proposal_bias;  // [stride], the H recurrent biases that the reset gate multiplies
};

// Checks the shapes without reading the weights. Only the cell and its sizes are filled in.
PackedCell measure(Cell cell, const CellWeights& weights);

// The result lives in the host's memory, and keeps no pointer to `weights`.
PackedCell pack(Cell cell, Precision precision, const CellWeights& weights, Host& host);

// A search's shares are w / (sum(w) + this), which keeps them continuous where every w is zero.
constexpr float kSearchSmoothing = 1e-4f;

struct Recurrence {
  PackedCell weights;
  Attention attention;
  int64_t users, candidates, steps;  // without attention, one candidate
  const float* sequence;
  const int64_t* lengths;  // [U], clamped to [0, T] when read
  const float* attend;     // queries, scores, or null
  int64_t search;          // how many steps each candidate keeps; 0 for all
  int64_t output_shape[3];
};

Recurrence describe(const PackedCell& weights, Attention attention, Floats sequence,
                    Lengths lengths, Floats attend, int64_t search = 0);

void forward(const Recurrence& call, float* output, Host& host);

// Each has the shape of what it is the gradient of, and is overwritten.
struct Gradients {
  float* sequence;
  float* attend;
  float* input;
  float* recurrent;
  float* input_bias;
  float* recurrent_bias;
};

// Repeats the forward pass a few users at a time, so nothing need be saved from it. The result
// depends on the number of threads, but not on their timing.
void backward(const Recurrence& call, const CellWeights& weights, Floats output_gradient,
              const Gradients& gradients, Host& host);

}  // namespace ctr
