// One time step, for every cell and layout: a matrix product, then the gates.
//
// A layout (by_candidate.h, by_unit.h) holds states as `lines` of vectors, and says where the
// operands of the vector at (line, lane) are. Everything else about a step is here.
#pragma once

#include "core/cells.h"
#include "core/simd/group.h"

namespace ctr {
namespace {

constexpr int kReset = 0, kUpdate = 1;

// The cell's arithmetic for the vectors at `lane` of K neighbouring lines.
template <class C, class Layout, int K>
struct Gates {
  using G = Group<K>;
  static constexpr int kProposal = C::kGates - 1;

  const Layout& layout;
  const int64_t line, lane;

  CTR_INLINE G read(const float* states) const {
    return G::of([&](int k) CTR_INLINE { return load(states + layout.offset(line + k, lane)); });
  }
  CTR_INLINE void write(float* states, const G& values) const {
    values.each([&](int k, Vec v) CTR_INLINE { store(states + layout.offset(line + k, lane), v); });
  }
  CTR_INLINE G attention() const {
    if constexpr (!C::kAttends) return 1;
    return G::of([&](int k) CTR_INLINE { return layout.attention(line + k, lane); });
  }
  CTR_INLINE G per_unit(const float* values) const {
    return G::of([&](int k) CTR_INLINE { return layout.per_unit(values, line + k, lane); });
  }
  CTR_INLINE G projection(int gate) const {
    return G::of([&](int k) CTR_INLINE { return layout.projection(gate, line + k, lane); });
  }
  CTR_INLINE G input(int gate) const {
    if constexpr (!C::kScalesInput) return projection(gate);
    const PackedCell& weights = layout.weights;
    return attention() * projection(gate) + per_unit(weights.bias + gate * weights.hidden);
  }
  CTR_INLINE G recurrent(int gate) const {
    return G::of([&](int k) CTR_INLINE { return layout.recurrent(gate, line + k, lane); });
  }

  CTR_INLINE G reset() const { return sigmoid(input(kReset) + recurrent(kReset)); }
  CTR_INLINE G update() const {
    if constexpr (C::kGates == 2) return 1;
    return sigmoid(input(kUpdate) + recurrent(kUpdate));
  }
  // What the reset gate multiplies, where it comes after the product.
  CTR_INLINE G memory() const {
    return recurrent(kProposal) + per_unit(layout.weights.proposal_bias);
  }
  CTR_INLINE G proposal(const float* gated) const {
    return tanh(input(kProposal) + (C::kResetsFirst ? recurrent(kProposal) : read(gated)));
  }
};

template <class C, class Layout, class Body>
CTR_INLINE inline void for_each_vector(const Layout& shared, Body body) {
  const Layout layout = shared;  // a copy that the stores cannot alias
  in_groups(layout.lines, [&]<int K>(int64_t line) CTR_INLINE {
    for (int64_t lane = 0; lane < layout.lanes; lane += kLanes) {
      body(Gates<C, Layout, K>{layout, line, lane});
    }
  });
}

// Where a step keeps its gates for the backward pass. Each is the size of the states.
struct Tape {
  float *reset, *update, *proposal, *memory;
};

// `next` may be `state`, and `gated` is scratch of the same size. The reset gate has a pass of its
// own, because one chain through it and the proposal is too long for a core to overlap with others.
template <class C, bool Taped = false, class Layout>
void step(const Layout& layout, const float* state, float* gated, float* next, Tape tape = {}) {
  layout.multiply_state(state, 0, C::kResetsFirst ? 2 : C::kGates);
  for_each_vector<C>(layout, [=](const auto& at) CTR_INLINE {
    const auto reset = at.reset(), operand = C::kResetsFirst ? at.read(state) : at.memory();
    at.write(gated, reset * operand);
    if constexpr (Taped) at.write(tape.reset, reset);
    if constexpr (Taped && !C::kResetsFirst) at.write(tape.memory, operand);
  });
  if constexpr (C::kResetsFirst) layout.multiply_state(gated, 2, 1);
  for_each_vector<C>(layout, [=](const auto& at) CTR_INLINE {
    const auto update = at.update(), proposal = at.proposal(gated);
    const auto share = C::share(at.attention(), update);
    auto h = at.read(state);
    // Fixed point has no NaN, so one in the reset gate would not get through the product.
    if constexpr (C::kResetsFirst) h = h + 0 * at.read(gated);
    at.write(next, h + share * (proposal - h));
    if constexpr (Taped && C::kGates == 3) at.write(tape.update, update);
    if constexpr (Taped) at.write(tape.proposal, proposal);
  });
}

}  // namespace
}  // namespace ctr
