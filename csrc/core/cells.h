// What tells the cells apart. Each moves its state toward a proposal, h' = h + z (c - h), and
// gives the share z, with its derivatives, from the attention a and the update gate u.
//
// The CPU and CUDA kernels both follow these. They sit in an unnamed namespace for the reason that
// simd/vector.h gives.
#pragma once

#include "core/recurrence.h"

#define CTR_CELL_FUNCTION __attribute__((always_inline)) static

namespace ctr {
namespace {

struct Gru {
  static constexpr int kGates = 3;
  static constexpr bool kAttends = false;
  static constexpr bool kScalesInput = false;  // by the attention
  static constexpr bool kResetsFirst = false;  // U (r * h), not r * (U h + b)

  CTR_CELL_FUNCTION auto share(auto, auto u) { return 1 - u; }
  CTR_CELL_FUNCTION auto by_update(auto, auto) { return -1.0f; }
  CTR_CELL_FUNCTION auto by_attention(auto, auto) { return 0.0f; }
};

struct Aigru : Gru {
  static constexpr bool kAttends = true, kScalesInput = true;
};

struct Agru : Gru {
  static constexpr int kGates = 2;
  static constexpr bool kAttends = true;

  CTR_CELL_FUNCTION auto share(auto a, auto) { return a; }
  CTR_CELL_FUNCTION auto by_attention(auto, auto) { return 1.0f; }
};

struct Augru : Gru {
  static constexpr bool kAttends = true;

  CTR_CELL_FUNCTION auto share(auto a, auto u) { return a * u; }
  CTR_CELL_FUNCTION auto by_update(auto a, auto) { return a; }
  CTR_CELL_FUNCTION auto by_attention(auto, auto u) { return u; }
};

struct AugruAuthors : Gru {
  static constexpr bool kAttends = true, kResetsFirst = true;

  CTR_CELL_FUNCTION auto share(auto a, auto u) { return 1 - (1 - a) * u; }
  CTR_CELL_FUNCTION auto by_update(auto a, auto) { return a - 1; }
  CTR_CELL_FUNCTION auto by_attention(auto, auto u) { return u; }
};

// Calls body<C>() for the type C that stands for `cell`.
template <class Body>
void with_cell(Cell cell, Body body) {
  switch (cell) {
    case Cell::kGru:
      return body.template operator()<Gru>();
    case Cell::kAigru:
      return body.template operator()<Aigru>();
    case Cell::kAgru:
      return body.template operator()<Agru>();
    case Cell::kAugru:
      return body.template operator()<Augru>();
    case Cell::kAugruAuthors:
      return body.template operator()<AugruAuthors>();
  }
}

}  // namespace
}  // namespace ctr
