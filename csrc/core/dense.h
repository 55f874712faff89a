// One layer of an MLP: activation(input W' + offset).
//
// input [U, N, I] and offset [U or 1, 1, M] give [U, N, M]. The offset is the bias, plus whatever
// a user gives to all their candidates. ctr_infer/ops/dense.py is the reference. A wrong shape
// throws std::invalid_argument.
#pragma once

#include "core/activation.h"
#include "core/matrix.h"

namespace ctr {

struct PackedDense {
  PackedActivation activation;
  int64_t outputs;
  PackedMatrix weight;
  const float* input_scale;  // in fixed point, [padded(I)]: what each input's weights gave up
};

// `weights` are W [M, I] and the activation's vectors. Checks their shapes without reading them.
// Only the activation and the sizes are filled in.
PackedDense measure(Activation activation, const Floats* weights);

// The result lives in the host's memory, and keeps no pointer to `weights`.
PackedDense pack(Activation activation, Precision precision, const Floats* weights, Host& host);

struct Dense {
  PackedDense weights;
  int64_t users, candidates;
  const float* input;
  const float* offset;
  int64_t offset_row;  // from one user's offset to the next: M, or 0
  int64_t output_shape[3];
};

Dense describe(const PackedDense& weights, Floats input, Floats offset);

void forward(const Dense& call, float* output, Host& host);

}  // namespace ctr
