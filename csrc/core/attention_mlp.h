// A small MLP on [query, key, query * key] for every pair of a candidate and a history item.
//
// keys [U, T, D] and queries [U, N, D] give scores [U, N, T], zero past a user's length.
// ctr_infer/ops/attention_mlp.py is the reference. A wrong shape throws std::invalid_argument.
#pragma once

#include "core/host.h"

namespace ctr {

enum class Mlp {
  kSigmoid,  // two sigmoid layers: weight [K, 3D], bias [K], weight [L, K], bias [L], output [L]
  kPrelu,    // one PReLU layer: weight [K, 3D], bias [K], slope [K], output [K]
};

Mlp mlp_named(const char* name);
size_t weight_count(Mlp form);

// Matrices are transposed, and their rows padded to `stride` with zeros. What feeds a sigmoid is
// scaled so that it starts from a power of two.
struct PackedMlp {
  Mlp form;
  int64_t inputs, first_width, last_width, stride;
  const float* query;    // [D, stride]
  const float* key;      // [D, stride]
  const float* product;  // [D, stride]
  const float* first_bias;
  const float* slope;   // kPrelu
  const float* second;  // kSigmoid: [K, stride]
  const float* second_bias;
  const float* output;
};

// Checks the shapes without reading the weights. Only the form and its sizes are filled in.
PackedMlp measure(Mlp form, const Floats* weights, size_t count);

// The result lives in the host's memory, and keeps no pointer to `weights`.
PackedMlp pack(Mlp form, const Floats* weights, size_t count, Host& host);

struct MlpScores {
  PackedMlp weights;
  int64_t users, candidates, steps;
  const float* keys;
  const int64_t* lengths;
  const float* queries;
  int64_t output_shape[3];
};

MlpScores describe(const PackedMlp& weights, Floats keys, Lengths lengths, Floats queries);

void forward(const MlpScores& call, float* output, Host& host);

}  // namespace ctr
