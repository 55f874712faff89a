// One layer of an MLP, a block of rows at a time, with a unit to a lane.
//
//   input [rows, I] x weight [I, stride] --> sums [rows, stride] --> + offset, activation -->
//   output
//
// A block's sums are still in the nearest caches when the offset and the activation reach them.
#pragma once

#include "core/simd/activation.h"
#include "core/simd/product/fixed_point.h"
#include "core/simd/product/winograd.h"

namespace ctr {
namespace {

// A task is one block of rows, which may span users.
class DenseBlocks {
 public:
  DenseBlocks(const Dense& call, Workspace& workspace)
      : call_(call),
        weights_(call.weights),
        sums_(workspace.take(kRows * weights_.weight.stride)),
        fixed_point_(weights_.weight, kRows, workspace) {}

  static int64_t tasks(const Dense& call) { return ceil_div(call.users * call.candidates, kRows); }

  void run(float* output, int64_t task) {
    const int64_t first = task * kRows, inputs = weights_.weight.depth;
    const int64_t count = smaller(kRows, call_.users * call_.candidates - first);
    const Rows x{call_.input + first * inputs, count, inputs};
    if (weights_.input_scale) {
      multiply_in_fixed_point(x);
    } else {
      multiply_rows(weights_.weight, 0, weights_.outputs, x, sums_);
    }
    with_activation(weights_.activation.kind, [&]<Activation Kind>() {
      for (int64_t row = 0; row < count; ++row) {
        const float* offset = call_.offset + (first + row) / call_.candidates * call_.offset_row;
        activate<Kind>(sums_ + row * weights_.weight.stride, offset,
                       output + (first + row) * weights_.outputs);
      }
    });
  }

 private:
  static constexpr int64_t kRows = kCachedRows;

  // Nothing bounds the inputs, so each row is scaled to the length that packing left room for.
  void multiply_in_fixed_point(Rows x) {
    const int64_t inputs = weights_.weight.depth;
    float lengths[kRows];
    for (int64_t row = 0; row < x.count; ++row) {
      const auto scaled = [&](int64_t i) CTR_INLINE {
        const Vec values = load_first(x.values + row * x.stride + i, inputs - i);
        return values * load(weights_.input_scale + i);
      };
      Vec squares{};
      for (int64_t i = 0; i < inputs; i += kLanes) squares += scaled(i) * scaled(i);
      lengths[row] = __builtin_sqrtf(sum_of_lanes(squares));
      const float factor = lengths[row] > 0 ? kFixedPointLength / lengths[row] : 0;
      for (int64_t i = 0; i < inputs; i += kLanes) fixed_point_.put(row, i, scaled(i) * factor);
    }
    fixed_point_.multiply(x.count, weights_.outputs);
    for (int64_t row = 0; row < x.count; ++row) {
      float* sums = sums_ + row * weights_.weight.stride;
      for (int64_t unit = 0; unit < weights_.outputs; unit += kLanes) {
        store(sums + unit, fixed_point_.sums(row, unit) * lengths[row]);
      }
    }
  }

  template <Activation Kind>
  void activate(const float* sums, const float* offset, float* output) const {
    const PackedActivation layer = weights_.activation;  // a copy that the stores cannot alias
    const int64_t units = weights_.outputs;
    const auto x = [=](int64_t unit) CTR_INLINE {
      return load(sums + unit) + load_first(offset + unit, units - unit);
    };
    RowSpread row;
    if constexpr (Kind == Activation::kLayerDice) {
      const auto sum_of = [&](auto term) CTR_INLINE {
        Vec sum{};
        for (int64_t unit = 0; unit < units; unit += kLanes)
          sum += first_lanes(units - unit) ? term(x(unit)) : Vec{};
        return splat(sum_of_lanes(sum));
      };
      row.mean = sum_of([](Vec v) { return v; }) / static_cast<float>(units);
      row.set_scale(sum_of([&](Vec v) { return (v - row.mean) * (v - row.mean); }), layer.epsilon);
    }
    in_groups(ceil_div(units, kLanes), [&]<int K>(int64_t vector) CTR_INLINE {
      using G = Group<K>;
      const auto unit = [&](int k) CTR_INLINE { return (vector + k) * kLanes; };
      const auto of = [&](const float* values) CTR_INLINE {
        return G::of([&](int k) CTR_INLINE { return load(values + unit(k)); });
      };
      activated<Kind>(G::of([&](int k) CTR_INLINE { return x(unit(k)); }), layer, of, row)
          .each([&](int k, Vec y) CTR_INLINE { store_only(output + unit(k), y, units - unit(k)); });
    });
  }

  const Dense& call_;
  const PackedDense& weights_;
  float* const sums_;  // [kRows, stride]
  const FixedPointRows fixed_point_;
};

}  // namespace
}  // namespace ctr
