// A few vectors that go through each operation together.
//
// An activation is a chain of about a dozen dependent instructions. Written one vector after
// another, the chains fill the core's scheduler and leave its arithmetic units waiting.
#pragma once

#include "core/simd/vector.h"

namespace ctr {
namespace {

template <int K>
struct Group {
  Vec at[K];

  Group() = default;
  CTR_INLINE Group(float value) { CTR_UNROLL for (int k = 0; k < K; ++k) at[k] = splat(value); }

  template <class Make>
  CTR_INLINE static Group of(Make make) {
    Group group;
    CTR_UNROLL for (int k = 0; k < K; ++k) group.at[k] = make(k);
    return group;
  }

  template <class Use>
  CTR_INLINE void each(Use use) const {
    CTR_UNROLL for (int k = 0; k < K; ++k) use(k, at[k]);
  }

#define CTR_GROUP_OPERATOR(op)                                          \
  CTR_INLINE friend Group operator op(const Group& a, const Group& b) { \
    return of([&](int k) CTR_INLINE { return a.at[k] op b.at[k]; });    \
  }
  CTR_GROUP_OPERATOR(+)
  CTR_GROUP_OPERATOR(-)
  CTR_GROUP_OPERATOR(*)
  CTR_GROUP_OPERATOR(/)
#undef CTR_GROUP_OPERATOR
};

constexpr int kGroup = kRegisters / 8;

// Covers [0, count) with calls of body<K>(first), K at a time.
template <class Body>
CTR_INLINE inline void in_groups(int64_t count, Body body) {
  int64_t first = 0;
  for (; first + kGroup <= count; first += kGroup) body.template operator()<kGroup>(first);
  for (; first < count; ++first) body.template operator()<1>(first);
}

// 2^x, to a relative error of 2e-7.
template <int K>
CTR_INLINE inline Group<K> exp2(const Group<K>& unbounded) {
  using G = Group<K>;
  const G x = G::of([&](int k) CTR_INLINE { return within_exponent_range(unbounded.at[k]); });
  const G f = G::of([&](int k) CTR_INLINE { return fraction(x.at[k]); });
  const G power =
      ((((f * 0.00186713021f + 0.00901702996f) * f + 0.0557999134f) * f + 0.24016445f) * f +
       0.693151312f) *
          f +
      1;
  return G::of([&](int k) CTR_INLINE { return scale_by_power(power.at[k], x.at[k]); });
}

// The argument is already multiplied by kSigmoidScale.
template <int K>
CTR_INLINE inline Group<K> sigmoid(const Group<K>& scaled) {
  return 1 / (1 + exp2(scaled));
}

// The argument is already multiplied by kTanhScale.
template <int K>
CTR_INLINE inline Group<K> tanh(const Group<K>& scaled) {
  return 2 / (1 + exp2(scaled)) - 1;
}

}  // namespace
}  // namespace ctr
