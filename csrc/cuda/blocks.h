// The two ways in which a block holds one row's recurrence. The time loops are written once, over
// what both offer:
//
//   each_unit(body)           body(unit, mine) for every hidden unit, where `mine` is a Unit that
//                             lasts from call to call and is seen by no other unit
//   put(address, value)       a store on behalf of the current unit
//   vectors(count)            `count` rows, pitch() apart, that the whole block sees
//   feed<Piece>(rows, width)  see feed.h
//   multiply<first, last>     the current unit's share of weights x vectors, for those gates
#pragma once

#include "cuda/feed.h"
#include "cuda/form.h"

namespace ctr::cuda {
namespace {

// The recurrent weights: gate g joins `unit` to entry k of a vector through
// data[place(g) H H + int64_t{unit} * by_unit + k * by_entry]. Swapping the strides transposes each
// gate.
struct Weights {
  const float* data;
  int by_unit, by_entry;

  // Whether a row can be read 16 bytes at a time.
  CTR_DEVICE bool has_quads() const {
    return by_entry == 1 && by_unit % 4 == 0 && reinterpret_cast<uintptr_t>(data) % 16 == 0;
  }
  CTR_DEVICE const float* row(const Form& form, int hidden, int gate, int unit) const {
    return data + int64_t{hidden} * hidden * form.place(gate) + unit * by_unit;
  }
};

struct ByGate {
  float of[kGates];
};

// What a time loop keeps in the block's memory.
struct Needs {
  int vectors;
  int feed_floats;  // for one step, each feed in whole quads
};

// H <= kWidth. Weights stay in registers and vectors in shared memory.
//
//   vector      | quad 0 | quad 1 | quad 2 | quad 3 | ... zeros up to kWidth
//   lane 2j       w[g][0]           w[g][1]             two lanes share unit j, and one shuffle
//   lane 2j + 1            w[g][0]           w[g][1]    joins their sums
//
// One lane to a unit would double the chain of multiply-adds, and four would add a shuffle and
// repeat the gates in twice the warps.
template <int kWidth, class Unit>
class ResidentBlock {
 public:
  static constexpr int kMostThreads = padded(2 * kWidth, kWarp);
  // Forward blocks to a multiprocessor. Asking for several keeps the compiler frugal with
  // registers.
  static constexpr int kTogether = kWidth <= 40 ? 4 : 1;
  // So that the backward pass's feeds fit the 48 KB that a block gets without asking.
  static constexpr int kChunk = kWidth <= 40 ? 16 : kWidth <= 72 ? 8 : 4;
  // Lets the compiler work out the next step's addresses while this one waits for its gates.
  static constexpr int kUnrolled = kWidth <= 72 ? 4 : 1;

  static int threads(int hidden) { return padded(2 * hidden, kWarp); }
  static int64_t shared_floats(Needs needs) {
    return needs.vectors * kWidth + 2 * kChunk * needs.feed_floats;
  }
  static int64_t scratch_floats(Needs, int) { return 0; }

  // Spare lanes must join in the shuffles, so they shadow the last unit, and store nothing.
  CTR_DEVICE ResidentBlock(const Form& form, int hidden, Weights weights, float*)
      : hidden_(hidden),
        unit_(thread_index() / 2 < hidden ? thread_index() / 2 : hidden - 1),
        stores_(thread_index() == 2 * unit_),
        free_(shared_memory()) {
    CTR_UNROLLED() for (int gate = 0; gate < kGates; ++gate) {
      const float* row = weights.row(form, hidden, gate, unit_);
      if (weights.has_quads()) {
        CTR_UNROLLED() for (int q = 0; q < kQuads; ++q) {
          weights_[gate][q] = entry(q) < hidden ? quad_at(row + entry(q)) : float4{};
        }
      } else {
        const auto at = [&](int k) { return k < hidden ? row[k * weights.by_entry] : 0; };
        CTR_UNROLLED() for (int q = 0; q < kQuads; ++q) {
          weights_[gate][q] = {at(entry(q)), at(entry(q) + 1), at(entry(q) + 2), at(entry(q) + 3)};
        }
      }
    }
  }

  template <class Body>
  CTR_DEVICE void each_unit(Body body) {
    body(unit_, mine_);
  }
  CTR_DEVICE void put(float* address, float value, bool wanted = true) const {
    if (stores_ & wanted) *address = value;
  }

  CTR_DEVICE int pitch() const { return kWidth; }
  CTR_DEVICE float* vectors(int count) {
    float* first = take(count * kWidth);
    for (int i = thread_index(); i < count * kWidth; i += thread_count()) {
      if (i % kWidth >= hidden_) first[i] = 0;
    }
    return first;
  }
  template <class Piece>
  CTR_DEVICE RingFeed<Piece, kChunk> feed(const float* rows, int width,
                                          const int* picked = nullptr) {
    return {rows, width, picked, take(2 * kChunk * in_quads(width))};
  }

  // Gate g multiplies the vector at `vectors + g * spacing`.
  template <int kFirst, int kLast>
  CTR_DEVICE ByGate multiply(int, const float* vectors, int spacing) const {
    ByGate sums{}, others{};  // two chains of multiply-adds take half as long as one
    CTR_UNROLLED() for (int q = 0; q < kQuads; ++q) {
      CTR_UNROLLED() for (int gate = kFirst; gate <= kLast; ++gate) {
        const float4 x = quad_at(vectors + gate * spacing + entry(q)), w = weights_[gate][q];
        sums.of[gate] = fmaf(w.y, x.y, fmaf(w.x, x.x, sums.of[gate]));
        others.of[gate] = fmaf(w.w, x.w, fmaf(w.z, x.z, others.of[gate]));
      }
    }
    CTR_UNROLLED() for (int gate = kFirst; gate <= kLast; ++gate) {
      sums.of[gate] = sum_of_lanes<2>(sums.of[gate] + others.of[gate]);
    }
    return sums;
  }

 private:
  static_assert(kWidth % 8 == 0 && kChunk <= kWarp);
  static constexpr int kQuads = kWidth / 8;

  // Where in a vector this lane's quad q starts.
  CTR_DEVICE static int entry(int q) { return 8 * q + 4 * (thread_index() & 1); }
  CTR_DEVICE float* take(int count) { return (free_ += count) - count; }

  const int hidden_, unit_;
  const bool stores_;
  float* free_;
  float4 weights_[kGates][kQuads];
  Unit mine_{};
};

// Any H. A thread takes every 512th unit, and reads its weights afresh at each step, which wants
// by_unit = 1.
//
//   scratch, in global memory    | Unit [H] | vectors [count, H] |
template <class Unit>
class StreamingBlock {
 public:
  static constexpr int kMostThreads = 512, kTogether = 1, kChunk = 64, kUnrolled = 1;

  static int threads(int hidden) { return smaller(padded(hidden, kWarp), kMostThreads); }
  static int64_t shared_floats(Needs) { return 0; }
  static int64_t scratch_floats(Needs needs, int hidden) {
    return (sizeof(Unit) / sizeof(float) + needs.vectors) * hidden;
  }

  CTR_DEVICE StreamingBlock(const Form& form, int hidden, Weights weights, float* scratch)
      : form_(form),
        hidden_(hidden),
        weights_(weights),
        units_(reinterpret_cast<Unit*>(scratch)),
        free_(reinterpret_cast<float*>(units_ + hidden)) {
    each_unit([](int, Unit& mine) { mine = {}; });
  }

  template <class Body>
  CTR_DEVICE void each_unit(Body body) {
    CTR_UNROLLED(1) for (int unit = thread_index(); unit < hidden_; unit += thread_count()) {
      body(unit, units_[unit]);
    }
  }
  CTR_DEVICE void put(float* address, float value, bool wanted = true) const {
    if (wanted) *address = value;
  }

  CTR_DEVICE int pitch() const { return hidden_; }
  CTR_DEVICE float* vectors(int count) { return (free_ += count * hidden_) - count * hidden_; }
  template <class Piece>
  CTR_DEVICE DirectFeed feed(const float* rows, int width, const int* picked = nullptr) {
    return {rows, width, picked};
  }

  template <int kFirst, int kLast>
  CTR_DEVICE ByGate multiply(int unit, const float* vectors, int spacing) const {
    const int64_t by_entry = weights_.by_entry;
    ByGate sums{};
    CTR_UNROLLED(8) for (int k = 0; k < hidden_; ++k) {
      CTR_UNROLLED() for (int gate = kFirst; gate <= kLast; ++gate) {
        const float weight = weights_.row(form_, hidden_, gate, unit)[k * by_entry];
        sums.of[gate] += weight * vectors[gate * spacing + k];
      }
    }
    return sums;
  }

 private:
  const Form form_;
  const int hidden_;
  const Weights weights_;
  Unit* const units_;
  float* free_;
};

// 192 of a thread's 255 registers then hold weights.
constexpr int kWidestResident = 128;

// Calls body<Block>() for the narrowest block that holds `hidden` units.
template <class Unit, class Body>
void with_block(int hidden, Body body) {
  if (hidden <= 40) return body.template operator()<ResidentBlock<40, Unit>>();
  if (hidden <= 72) return body.template operator()<ResidentBlock<72, Unit>>();
  if (hidden <= 112) return body.template operator()<ResidentBlock<112, Unit>>();
  if (hidden <= kWidestResident)
    return body.template operator()<ResidentBlock<kWidestResident, Unit>>();
  body.template operator()<StreamingBlock<Unit>>();
}

}  // namespace
}  // namespace ctr::cuda
