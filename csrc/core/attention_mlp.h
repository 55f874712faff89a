// A small MLP on [query, key, query * key] for every pair of a candidate and a history item.
//
// keys [U, T, D] and queries [U, N, D] give scores [U, N, T], zero past a user's length.
// ctr_infer/ops/attention_mlp.py is the reference. A wrong shape throws std::invalid_argument.
#pragma once

#include "core/activation.h"

namespace ctr {

// The weights are each hidden layer's matrix, bias and activation's vectors, and then the output's
// vector. The first matrix is [K, 3D], and a second [L, K].
constexpr int kMostMlpLayers = 2;

constexpr size_t weights_per_layer(Activation activation) { return 2 + vector_count(activation); }

// Matrices are transposed, and their rows padded to `stride` with zeros.
struct PackedMlp {
  struct Layer {
    int64_t width;
    const float* matrix;  // [the last layer's width, stride], or for the first the product's
    const float* bias;
    PackedActivation activation;
  };

  int64_t inputs, stride;
  int depth;
  Layer layers[kMostMlpLayers];
  const float* query;  // [D, stride]
  const float* key;    // [D, stride]
  const float* output;
};

// Checks the shapes without reading the weights. Only the activation and the sizes are filled in.
PackedMlp measure(Activation activation, const Floats* weights, size_t count);

// The result lives in the host's memory, and keeps no pointer to `weights`.
PackedMlp pack(Activation activation, const Floats* weights, size_t count, Host& host);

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
