// The operators that make fields from numbers and from a history, and multiply pairs of them.
// ctr_infer/ops/numbers.py, mean.py and pairs.py are the references. A wrong shape throws
// std::invalid_argument, and in `forward` so do wrong moduli and places.
#pragma once

#include "core/ids.h"

namespace ctr {

struct NumberWeights {
  Floats center, scale;  // [C]
  Floats table;          // [C, 2, D]: what the logarithm multiplies, and a missing number's vector
  Integers moduli;       // [C]. A column has so many slots, and a code's is its remainder
  Floats slot_codes;     // [S]
  Integers slot_rows;    // [S]
  Floats code_table;     // [R, D]
};

// numbers [C * U, N] give [U, N, C * D].
struct EmbedNumbers {
  int64_t columns, width, slots, codes;  // C, D, S and R
  int64_t count;                         // U * N
  const float* center;
  const float* scale;
  const float* table;
  const int64_t* moduli;
  const float* slot_codes;
  const int64_t* slot_rows;
  const float* code_table;
  const float* numbers;
  int64_t output_shape[3];
};

EmbedNumbers describe(const NumberWeights& weights, Floats numbers);

void forward(const EmbedNumbers& call, float* output, Host& host);

// events [U, T, D] give [U, 1, D], which is zero for an empty history.
struct MeanOfSteps {
  int64_t steps;
  const float* events;
  const int64_t* lengths;
  int64_t output_shape[3];
};

MeanOfSteps describe(Floats events, Lengths lengths);

void forward(const MeanOfSteps& call, float* output, Host& host);

// left [U, N, A, D] and right [U, N, B, D] give, for each of P pairs of places, their product.
struct Pairs {
  int64_t rows, pairs, width, left_fields, right_fields;
  const float* left;
  const float* right;
  const int64_t* first;
  const int64_t* second;
};

// [U, N, P, D], or if it is Summed [U, N, P].
template <bool Summed>
struct PairProducts : Pairs {
  int64_t output_shape[4 - Summed];
};

template <bool Summed>
PairProducts<Summed> describe_pairs(Floats left, Floats right, Integers first, Integers second);

template <bool Summed>
void forward(const PairProducts<Summed>& call, float* output, Host& host);

}  // namespace ctr
