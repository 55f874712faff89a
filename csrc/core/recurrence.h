// The GRU family over histories of different lengths, with attention and its softmax fused in.
//
//   sequence [U, T, I] --+--> input projection, once per user ---+
//                        |                                       +--> cell, T times --> output
//   queries  [U, N, I] --+--> dot products --> masked softmax ---+
//   or scores [U, N, T] -----------------------^
//
// With attention the output is each candidate's last state, [U, N, H]. Without, it is every
// state, [U, T, H], and zero past a user's length. ctr_infer/ops/recurrence.py is the reference.
// A wrong shape throws std::invalid_argument.
#pragma once

#include "core/host.h"

namespace ctr {

enum class Cell { kGru, kAigru, kAgru, kAugru, kAugruAuthors };
enum class Attention { kNone, kDot, kScores };
enum class Precision { kFloat32, kInt16 };

Cell cell_named(const char* name);
Attention attention_named(const char* name);
Precision precision_named(const char* name);

// torch.nn.GRU's layout: G gates of H rows each, in the order reset, update, proposal. AGRU has
// no update gate.
struct CellWeights {
  Floats input;           // [G * H, I]
  Floats recurrent;       // [G * H, H]
  Floats input_bias;      // [G * H]
  Floats recurrent_bias;  // [G * H]
};

// The weights as the forward pass reads them: transposed, and scaled so that each activation
// starts from a power of two. Rows are `stride` long and zero beyond G * H.
struct PackedCell {
  Cell cell;
  int64_t inputs, hidden, gates, stride;
  const float* input;          // [I, stride]
  const float* recurrent;      // [H, stride]
  const float* bias;           // [stride], everything that adds to the input projection
  const float* proposal_bias;  // [stride], the H recurrent biases that the reset gate multiplies
  // For Precision::kInt16, else null. A word holds the weights of two neighbouring units.
  const int32_t* pairs;     // [(H + 1) / 2, stride]
  const float* pair_scale;  // [stride], from a fixed-point sum back to a float
};

// Checks the shapes without reading the weights. Only the cell and its sizes are filled in.
PackedCell measure(Cell cell, const CellWeights& weights);

// The result lives in the host's memory, and keeps no pointer to `weights`.
PackedCell pack(Cell cell, Precision precision, const CellWeights& weights, Host& host);

struct Recurrence {
  PackedCell weights;
  Attention attention;
  int64_t users, candidates, steps;  // without attention, one candidate
  const float* sequence;
  const int64_t* lengths;  // [U], clamped to [0, T] when read
  const float* attend;     // queries, scores, or null
  int64_t output_shape[3];
};

Recurrence describe(const PackedCell& weights, Attention attention, Floats sequence,
                    Lengths lengths, Floats attend);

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
