// The activations, for any layout of units and rows.
#pragma once

#include "core/formulas.h"
#include "core/simd/group.h"

namespace ctr {
namespace {

// What Activation::kLayerDice takes from a whole row, in that row's lanes.
struct RowSpread {
  Vec mean{}, scale{};

  CTR_INLINE void set_scale(Vec squares, float epsilon) {
    scale = kSigmoidScale / square_root(squares + epsilon);
  }
};

// of(values) gives each of the group's units its own number from one of the layer's vectors.
template <Activation Kind, int K, class Of>
CTR_INLINE inline Group<K> activated(const Group<K>& x, const PackedActivation& layer, Of of,
                                     const RowSpread& row) {
  using G = Group<K>;
  if constexpr (Kind == Activation::kRelu) {
    return G::of([&](int k) CTR_INLINE { return at_least(x.at[k], Vec{}); });
  } else if constexpr (Kind == Activation::kSigmoid) {
    return sigmoid(x * kSigmoidScale);
  } else if constexpr (Kind == Activation::kPrelu) {
    const G slope = of(layer.slope);
    return G::of([&](int k) CTR_INLINE { return prelu(x.at[k], slope.at[k]); });
  } else {
    const G slope = of(layer.slope);
    const G standard =
        Kind == Activation::kDice
            ? x * of(layer.scale) + of(layer.shift)
            : G::of([&](int k) CTR_INLINE { return (x.at[k] - row.mean) * row.scale; });
    return dice(x, slope, sigmoid(standard));
  }
}

}  // namespace
}  // namespace ctr
