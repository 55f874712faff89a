// The activations of core/activation.h, a unit at a time.
#pragma once

#include "core/formulas.h"
#include "cuda/common.h"

namespace ctr::cuda {
namespace {

// An activation's vectors, where the caller has them.
struct Vectors {
  const float* at[3];

  static Vectors of(Activation kind, const Floats* given) {
    Vectors vectors{};
    for (size_t v = 0; v < vector_count(kind); ++v) vectors.at[v] = given[v].data;
    return vectors;
  }
};

// What Activation::kLayerDice takes from a whole row.
struct RowSpread {
  float mean, scale;
};

// sum(term) adds up term(j) over the row's units.
template <class Unit, class Sum>
CTR_DEVICE RowSpread spread_of(const Vectors& vectors, int units, Unit x, Sum sum) {
  const float mean = sum(x) / units;
  const float squares =
      sum([&](int j) { return (x(j) - mean) * (x(j) - mean) + vectors.at[1][j]; });
  return {mean, 1 / sqrtf(squares)};
}

template <Activation Kind>
CTR_DEVICE float activated(const Vectors& vectors, int j, float x, RowSpread row = {}) {
  const auto& v = vectors.at;
  if (Kind == Activation::kRelu) return x < 0 ? 0 : x;
  if (Kind == Activation::kSigmoid) return sigmoid(x);
  if (Kind == Activation::kPrelu) return prelu(x, v[0][j]);
  if (Kind == Activation::kDice) return dice(x, v[0][j], sigmoid(x * v[1][j] + v[2][j]));
  return dice(x, v[0][j], sigmoid((x - row.mean) * row.scale));
}

}  // namespace
}  // namespace ctr::cuda
