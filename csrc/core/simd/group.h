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

  CTR_INLINE Vec sum() const {
    Vec total{};
    each([&](int, Vec part) CTR_INLINE { total += part; });
    return total;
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
template <int K = kGroup, class Body>
CTR_INLINE inline void in_groups(int64_t count, Body body) {
  int64_t first = 0;
  for (; first + K <= count; first += K) body.template operator()<K>(first);
  for (; first < count; ++first) body.template operator()<1>(first);
}

// 2^x as a ratio, to a relative error of 5e-7. An activation has to divide anyway, so a ratio of
// quadratics does the work of a polynomial of the fifth degree. A clamped rational tanh needs more
// operations, and is slower on Zen 5 with AVX2 or AVX-512.
template <int K>
struct PowerOfTwo {
  using G = Group<K>;
  G above, below;

  CTR_INLINE explicit PowerOfTwo(const G& unbounded) {
    const G x = G::of([&](int k) CTR_INLINE { return within_exponent_range(unbounded.at[k]); });
    const G f = G::of([&](int k) CTR_INLINE { return fraction(x.at[k]); });
    const G even = f * f + 25.0391067f, odd = f * 8.67783884f, sum = even + odd;
    above = G::of([&](int k) CTR_INLINE { return times_whole_power(sum.at[k], x.at[k]); });
    below = even - odd;
  }
};

template <int K>
CTR_INLINE inline Group<K> exp2(const Group<K>& x) {
  const PowerOfTwo power(x);
  return power.above / power.below;
}

// The argument is already multiplied by kSigmoidScale.
template <int K>
CTR_INLINE inline Group<K> sigmoid(const Group<K>& scaled) {
  const PowerOfTwo power(scaled);
  return power.below / (power.below + power.above);
}

// The argument is already multiplied by kTanhScale.
template <int K>
CTR_INLINE inline Group<K> tanh(const Group<K>& scaled) {
  return 2 * sigmoid(scaled) - 1;
}

}  // namespace
}  // namespace ctr
