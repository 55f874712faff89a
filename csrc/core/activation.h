// What follows a dense layer, in an MLP or in attention.
// ctr_infer/ops/activation.py is the reference.
#pragma once

#include "core/host.h"

namespace ctr {

// After its layer's weights, each takes these vectors, with a number for each unit:
enum class Activation {
  kRelu,       // none
  kSigmoid,    // none
  kPrelu,      // slope
  kDice,       // slope, scale and shift: x (slope + (1 - slope) sigmoid(scale x + shift))
  kLayerDice,  // slope and epsilon: the same with (x - mean) / sqrt(sum((x - mean)^2 + epsilon))
};

Activation activation_named(const char* name);

constexpr size_t vector_count(Activation activation) {
  constexpr size_t kCounts[] = {0, 0, 1, 3, 2};
  return kCounts[static_cast<int>(activation)];
}

struct PackedActivation {
  Activation kind;
  const float* slope;
  const float* scale;  // with the shift, multiplied by kSigmoidScale
  const float* shift;
  float epsilon;  // summed over the units
};

// Calls body<kind>(), so that no loop has to ask which it is. Static, for the reason in kernels.h.
template <class Body>
static void with_activation(Activation kind, Body body) {
  switch (kind) {
    case Activation::kRelu:
      return body.template operator()<Activation::kRelu>();
    case Activation::kSigmoid:
      return body.template operator()<Activation::kSigmoid>();
    case Activation::kPrelu:
      return body.template operator()<Activation::kPrelu>();
    case Activation::kDice:
      return body.template operator()<Activation::kDice>();
    case Activation::kLayerDice:
      return body.template operator()<Activation::kLayerDice>();
  }
}

}  // namespace ctr
