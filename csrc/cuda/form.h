// A cell of core/cells.h as a few numbers, so that one compiled kernel serves them all.
#pragma once

#include "core/cells.h"
#include "cuda/common.h"

namespace ctr::cuda {
namespace {

constexpr int kReset = 0, kUpdate = 1, kProposal = 2, kGates = 3;

struct Form {
  int gates;
  bool attends, scales_input, resets_first;
  // Every cell's share is linear in the attention a, and in the update gate u.
  float constant, per_a, per_u, per_both;

  CTR_DEVICE float share(float a, float u) const { return constant + per_a * a + by_update(a) * u; }
  CTR_DEVICE float by_update(float a) const { return per_u + per_both * a; }
  CTR_DEVICE float by_attention(float u) const { return per_a + per_both * u; }

  // Which H rows of the weights a gate has. AGRU's update gate lands on its proposal's rows, and
  // does no harm there: the share ignores it, and the proposal's gradients are stored after its.
  CTR_BOTH int place(int gate) const { return gate == kProposal ? gates - 1 : gate; }
};

// What a gate's sum is multiplied by on its way to `squash`.
CTR_DEVICE constexpr float exponent_scale(int gate) {
  return gate == kProposal ? kTanhScale : kSigmoidScale;
}

// h + share (c - h) for the proposal c = 2 squashed - 1, which only the last instruction waits for.
CTR_DEVICE float moved(float h, float share, float squashed) {
  return fmaf(2 * share, squashed, fmaf(-share, 1 + h, h));
}

inline Form form_of(Cell cell) {
  Form form{};
  with_cell(cell, [&]<class C>() {
    const auto share = [](float a, float u) { return C::share(a, u); };
    form = {
        .gates = C::kGates,
        .attends = C::kAttends,
        .scales_input = C::kScalesInput,
        .resets_first = C::kResetsFirst,
        .constant = share(0, 0),
        .per_a = share(1, 0) - share(0, 0),
        .per_u = share(0, 1) - share(0, 0),
        .per_both = share(1, 1) - share(1, 0) - share(0, 1) + share(0, 0),
    };
  });
  return form;
}

}  // namespace
}  // namespace ctr::cuda
