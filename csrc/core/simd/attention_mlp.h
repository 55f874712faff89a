// The attention MLP. Its first layer is split as Wq q + Wk k + Wp (q * k), so only the last term
// is computed for every pair.
//
//               one side, a block of it: an item to a lane
//   product   D [ vector ][ vector ]   times one broadcast item of the other side
//   first     K [ vector ][ vector ]
//   second    L [ vector ][ vector ]   --> a score in each lane
//
// Queries and keys play the same part, so the lanes go to whichever fills them better.
#pragma once

#include "core/simd/activation.h"
#include "core/simd/lanes.h"
#include "core/simd/product/matmul.h"

namespace ctr {
namespace {

class MlpBlocks {
 public:
  MlpBlocks(const MlpScores& call, Workspace& workspace)
      : call_(call),
        weights_(call.weights),
        items_(workspace.take(weights_.inputs * kWidth)),
        product_(workspace.take(weights_.inputs * kWidth)),
        lane_terms_(workspace.take(weights_.layers[0].width * kWidth)),
        first_(workspace.take(weights_.layers[0].width * kWidth)),
        second_(workspace.take(weights_.layers[1].width * kWidth)),
        other_terms_(workspace.take((lanes_are_queries(call) ? call.steps : call.candidates) *
                                    weights_.stride)) {}

  static int64_t tasks(const MlpScores& call) { return call.users * blocks(call); }

  void run(float* output, int64_t task) {
    const int64_t user = task / blocks(call_), first = task % blocks(call_) * kWidth;
    const int64_t inputs = weights_.inputs, steps = call_.steps, length = length_of(call_, user);
    const Side queries{call_.queries + user * call_.candidates * inputs, call_.candidates,
                       weights_.query, steps};
    const Side keys{call_.keys + user * steps * inputs, length, weights_.key, 1};
    const bool by_query = lanes_are_queries(call_);
    const Side &lanes = by_query ? queries : keys, &other = by_query ? keys : queries;

    float* scores = output + user * call_.candidates * steps;
    for (int64_t n = 0; first == 0 && n < call_.candidates; ++n) {
      clear(scores + n * steps + length, steps - length);
    }
    const int64_t count = smaller(kWidth, lanes.count - first), columns = padded(count, kLanes);
    if (count <= 0) return;

    if (user != prepared_user_) {
      multiply(Product<float>{
          .rows = other.count,
          .columns = weights_.layers[0].width,
          .depth = inputs,
          .a = other.items,
          .a_row = inputs,
          .a_depth = 1,
          .b = other.weights,
          .b_row = weights_.stride,
          .c = other_terms_,
          .c_row = weights_.stride,
          .start = weights_.layers[0].bias,
      });
    }
    prepared_user_ = user;
    if (columns < kWidth) clear(items_, inputs * kWidth);
    to_lanes(lanes.items + first * inputs, inputs, count, inputs, items_, kWidth);
    layer(lanes.weights, items_, inputs, nullptr, lane_terms_, weights_.layers[0].width, columns);

    with_activation(weights_.layers[0].activation.kind, [&]<Activation Kind>() {
      for (int64_t i = 0; i < other.count; ++i) {
        float block[kWidth];
        score<Kind>(other.items + i * inputs, other_terms_ + i * weights_.stride, columns, block);
        float* to = scores + i * other.score_stride + first * lanes.score_stride;
        for (int64_t lane = 0; lane < count; ++lane) to[lane * lanes.score_stride] = block[lane];
      }
    });
  }

 private:
  static constexpr int64_t kWidth = 2 * kLanes;

  struct Side {
    const float* items;
    int64_t count;
    const float* weights;
    int64_t score_stride;
  };

  static bool lanes_are_queries(const MlpScores& call) {
    return call.candidates >= smaller(call.steps, kWidth);
  }
  static int64_t blocks(const MlpScores& call) {
    return ceil_div(lanes_are_queries(call) ? call.candidates : call.steps, kWidth);
  }

  void layer(const float* matrix, const float* from, int64_t depth, const float* start, float* to,
             int64_t units, int64_t columns) const {
    multiply(Product<float>{
        .rows = units,
        .columns = columns,
        .depth = depth,
        .a = matrix,
        .a_row = 1,
        .a_depth = weights_.stride,
        .b = from,
        .b_row = kWidth,
        .c = to,
        .c_row = kWidth,
        .start = start,
        .start_row = kWidth,
    });
  }

  // Calls use(unit, k, vector) on activation(sums + bias), for one column of vectors.
  template <Activation Kind, class Use>
  CTR_INLINE static void activate(const PackedMlp::Layer layer, const float* sums,
                                  const float* bias, Use use) {
    const auto x = [=]<int K>(int64_t unit) CTR_INLINE {
      return Group<K>::of(
          [&](int k) CTR_INLINE { return load(sums + (unit + k) * kWidth) + bias[unit + k]; });
    };
    RowSpread row;
    if constexpr (Kind == Activation::kLayerDice) {
      const auto sum_of = [&](auto term) CTR_INLINE {
        Group<kGroup> parts = 0;
        in_groups(layer.width, [&]<int K>(int64_t unit) CTR_INLINE {
          x.template operator()<K>(unit).each([&](int k, Vec v)
                                                  CTR_INLINE { parts.at[k] += term(v); });
        });
        return parts.sum();
      };
      row.mean = sum_of([](Vec v) { return v; }) / static_cast<float>(layer.width);
      row.set_scale(sum_of([&](Vec v) { return (v - row.mean) * (v - row.mean); }),
                    layer.activation.epsilon);
    }
    in_groups(layer.width, [&]<int K>(int64_t unit) CTR_INLINE {
      const auto of = [&](const float* values) CTR_INLINE {
        return Group<K>::of([&](int k) CTR_INLINE { return splat(values[unit + k]); });
      };
      activated<Kind>(x.template operator()<K>(unit), layer.activation, of, row)
          .each([&](int k, Vec y) CTR_INLINE { use(unit + k, k, y); });
    });
  }

  template <Activation Kind>
  void score(const float* item, const float* item_terms, int64_t columns, float* scores) const {
    const int64_t inputs = weights_.inputs;
    const auto &first = weights_.layers[0], &last = weights_.layers[weights_.depth - 1];
    for (int64_t d = 0; d < inputs; ++d) {
      const float value = item[d];
      CTR_UNROLL for (int64_t lane = 0; lane < kWidth; lane += kLanes) {
        store(product_ + d * kWidth + lane, load(items_ + d * kWidth + lane) * value);
      }
    }
    layer(first.matrix, product_, inputs, lane_terms_, first_, first.width, columns);
    const float *sums = first_, *bias = item_terms, *output = weights_.output;
    if (weights_.depth > 1) {
      for (float* column = first_; column < first_ + columns; column += kLanes) {
        activate<Kind>(first, column, bias, [=](int64_t unit, int, Vec y) CTR_INLINE {
          store(column + unit * kWidth, y);
        });
      }
      layer(last.matrix, first_, first.width, nullptr, second_, last.width, columns);
      sums = second_, bias = last.bias;
    }
    for (int64_t lane = 0; lane < columns; lane += kLanes) {
      Group<kGroup> parts = 0;
      activate<Kind>(last, sums + lane, bias, [&](int64_t unit, int k, Vec y) CTR_INLINE {
        parts.at[k] += y * output[unit];
      });
      store(scores + lane, parts.sum());
    }
  }

  const MlpScores& call_;
  const PackedMlp& weights_;
  float* const items_;        // [D, kWidth]
  float* const product_;      // [D, kWidth]
  float* const lane_terms_;   // [K, kWidth]
  float* const first_;        // [K, kWidth]
  float* const second_;       // [L, kWidth]
  float* const other_terms_;  // [T or N, stride]
  int64_t prepared_user_ = -1;
};

}  // namespace
}  // namespace ctr
