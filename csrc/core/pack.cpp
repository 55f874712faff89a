// Lays weights out for the kernels.
#include <cmath>

#include "core/checks.h"
#include "core/workers.h"

namespace ctr {
namespace {

// Columns [first, first + count) of `matrix` become rows, with unit m scaled by scale(m).
template <class Scale>
const float* transposed(Floats matrix, int64_t first, int64_t count, int64_t stride, Scale scale,
                        Host& host) {
  float* rows = allocate_zeros<float>(host, count * stride);
  const int64_t width = matrix.rank == 2 ? matrix.shape[1] : 1;
  for (int64_t unit = 0; unit < matrix.shape[0]; ++unit) {
    const float* source = matrix.data + unit * width + first;
    const float factor = scale(unit);
    for (int64_t k = 0; k < count; ++k) rows[k * stride + unit] = source[k] * factor;
  }
  return rows;
}

// Each unit's weights get the finest scale at which they fit 16 bits and their sum against any
// state in [-1, 1] fits 32. Rounding adds at most 1/2 to each of the H magnitudes.
void add_fixed_point(PackedCell& packed, Host& host) {
  const int64_t hidden = packed.hidden, stride = packed.stride;
  auto* pairs = allocate_zeros<uint32_t>(host, ceil_div(hidden, 2) * stride);
  float* scales = allocate_zeros<float>(host, stride);
  const double room = 2147483647.0 / kFixedPointOne - 0.5 * hidden - 1;
  for (int64_t unit = 0; unit < packed.gates * hidden; ++unit) {
    double sum = 0, largest = 0;
    for (int64_t k = 0; k < hidden; ++k) {
      const double magnitude = std::fabs(packed.recurrent[k * stride + unit]);
      sum += magnitude;
      largest = std::max(largest, magnitude);
    }
    // A NaN among the weights lives on in the scale.
    const double step = std::max(sum / room, largest / 32767);
    scales[unit] = static_cast<float>(step / kFixedPointOne);
    if (!std::isfinite(step) || step == 0) continue;
    for (int64_t k = 0; k < hidden; ++k) {
      const auto half =
          static_cast<uint16_t>(std::lrint(packed.recurrent[k * stride + unit] / step));
      pairs[k / 2 * stride + unit] |= static_cast<uint32_t>(half) << (k % 2 * 16);
    }
  }
  packed.pairs = reinterpret_cast<const int32_t*>(pairs);
  packed.pair_scale = scales;
}

}  // namespace

PackedCell measure(Cell cell, const CellWeights& weights) {
  expect_shape("recurrent_weight", weights.recurrent, {kAnySize, kAnySize});
  PackedCell sizes{};
  sizes.cell = cell;
  sizes.hidden = weights.recurrent.shape[1];
  sizes.gates = cell == Cell::kAgru ? 2 : 3;
  const int64_t units = sizes.gates * sizes.hidden;
  expect_shape("recurrent_weight", weights.recurrent, {units, sizes.hidden});
  expect_shape("input_weight", weights.input, {units, kAnySize});
  expect_shape("input_bias", weights.input_bias, {units});
  expect_shape("recurrent_bias", weights.recurrent_bias, {units});
  sizes.inputs = weights.input.shape[1];
  expect(sizes.hidden > 0 && sizes.inputs > 0, "the input and hidden sizes must be at least 1");
  return sizes;
}

PackedCell pack(Cell cell, Precision precision, const CellWeights& weights, Host& host) {
  const PackedCell sizes = measure(cell, weights);
  const int64_t inputs = sizes.inputs, hidden = sizes.hidden, gates = sizes.gates;
  const int64_t units = gates * hidden, proposal = units - hidden;

  // Gates follow each other with no gap, so the last one's last vector needs room to overhang.
  const int64_t stride = padded(proposal + padded(hidden));
  const auto scale = [&](int64_t unit) { return unit < proposal ? kSigmoidScale : kTanhScale; };
  float* bias = allocate_zeros<float>(host, 2 * stride);
  float* proposal_bias = bias + stride;
  for (int64_t unit = 0; unit < units; ++unit) {
    const bool is_reset = unit >= proposal && cell != Cell::kAugruAuthors;
    bias[unit] = weights.input_bias.data[unit] * scale(unit);
    (is_reset ? proposal_bias[unit - proposal] : bias[unit]) +=
        weights.recurrent_bias.data[unit] * scale(unit);
  }
  PackedCell packed{
      .cell = cell,
      .inputs = inputs,
      .hidden = hidden,
      .gates = gates,
      .stride = stride,
      .input = transposed(weights.input, 0, inputs, stride, scale, host),
      .recurrent = transposed(weights.recurrent, 0, hidden, stride, scale, host),
      .bias = bias,
      .proposal_bias = proposal_bias,
      .pairs = nullptr,
      .pair_scale = nullptr,
  };
  if (precision == Precision::kInt16) add_fixed_point(packed, host);
  return packed;
}

PackedMlp measure(Mlp form, const Floats* weights, size_t count) {
  expect(count == weight_count(form), "the attention MLP was given the wrong number of weights");
  const bool is_sigmoid = form == Mlp::kSigmoid;
  const Floats first = weights[0], output = weights[count - 1];
  expect_shape("the first weight", first, {kAnySize, kAnySize});
  expect_shape("the output weight", output, {is_sigmoid ? kAnySize : first.shape[0]});
  const int64_t inputs = first.shape[1] / 3, width = first.shape[0], last = output.shape[0];
  expect_shape("the first weight", first, {width, 3 * inputs});
  expect_shape("the first bias", weights[1], {width});
  expect(inputs > 0 && width > 0 && last > 0, "the attention MLP's sizes must be at least 1");
  if (is_sigmoid) {
    expect_shape("the second weight", weights[2], {last, width});
    expect_shape("the second bias", weights[3], {last});
  } else {
    expect_shape("the slope", weights[2], {width});
  }
  PackedMlp sizes{};
  sizes.form = form;
  sizes.inputs = inputs;
  sizes.first_width = width;
  sizes.last_width = last;
  return sizes;
}

PackedMlp pack(Mlp form, const Floats* weights, size_t count, Host& host) {
  const PackedMlp sizes = measure(form, weights, count);
  const int64_t inputs = sizes.inputs, width = sizes.first_width, last = sizes.last_width;
  const bool is_sigmoid = form == Mlp::kSigmoid;
  const Floats first = weights[0], output = weights[count - 1];

  const int64_t stride = padded(larger(width, last));
  const auto rows = [&](Floats matrix, int64_t from, int64_t size, float scale) {
    return transposed(matrix, from, size, stride, [=](int64_t) { return scale; }, host);
  };
  const float scale = is_sigmoid ? kSigmoidScale : 1;
  PackedMlp packed{
      .form = form,
      .inputs = inputs,
      .first_width = width,
      .last_width = last,
      .stride = stride,
      .query = rows(first, 0, inputs, scale),
      .key = rows(first, inputs, inputs, scale),
      .product = rows(first, 2 * inputs, inputs, scale),
      .first_bias = rows(weights[1], 0, 1, scale),
      .slope = nullptr,
      .second = nullptr,
      .second_bias = nullptr,
      .output = rows(output, 0, 1, 1),
  };
  if (is_sigmoid) {
    packed.second = rows(weights[2], 0, width, scale);
    packed.second_bias = rows(weights[3], 0, 1, scale);
  } else {
    packed.slope = rows(weights[2], 0, 1, 1);
  }
  return packed;
}

}  // namespace ctr
