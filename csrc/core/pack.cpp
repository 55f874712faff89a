// Lays weights out for the kernels.
#include <cmath>
#include <numeric>
#include <vector>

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

const float* padded_copy(Floats vector, int64_t stride, float scale, Host& host) {
  return transposed(vector, 0, 1, stride, [=](int64_t) { return scale; }, host);
}

float unscaled(int64_t) { return 1; }

void expect_vectors(Activation activation, const Floats* vectors, int64_t units) {
  const char* names[] = {"the slope", activation == Activation::kDice ? "the scale" : "the epsilon",
                         "the shift"};
  for (size_t i = 0; i < vector_count(activation); ++i) expect_shape(names[i], vectors[i], {units});
}

PackedActivation pack_activation(Activation kind, const Floats* vectors, int64_t stride,
                                 Host& host) {
  PackedActivation packed{kind, nullptr, nullptr, nullptr, 0};
  if (vector_count(kind)) packed.slope = padded_copy(vectors[0], stride, 1, host);
  if (kind == Activation::kDice) {
    packed.scale = padded_copy(vectors[1], stride, kSigmoidScale, host);
    packed.shift = padded_copy(vectors[2], stride, kSigmoidScale, host);
  } else if (kind == Activation::kLayerDice) {
    packed.epsilon = static_cast<float>(
        std::accumulate(vectors[1].data, vectors[1].data + vectors[1].shape[0], 0.0));
  }
  return packed;
}

struct Norms {
  double sum = 0, squares = 0, largest = 0;  // of the magnitudes

  Norms(const float* values, int64_t count, int64_t step) {
    for (int64_t i = 0; i < count; ++i) {
      const double magnitude = std::fabs(values[i * step]);
      sum += magnitude;
      squares += magnitude * magnitude;
      largest = std::max(largest, magnitude);
    }
  }
};

// Weights get a root mean square near 1/4, midway between a small embedding's and a full state's.
BalancedMatrix balanced(const PackedMatrix& matrix, Host& host) {
  if (!host.kernels().wants_balanced_weights) return {};
  const int64_t depth = matrix.depth, stride = matrix.stride, third = depth / 3;
  float* rows = allocate<float>(host, (depth + 2) * stride);
  float *scales = rows + depth * stride, *offsets = scales + stride;
  for (int64_t unit = 0; unit < stride; ++unit) {
    const double size = 4 * std::sqrt(Norms(matrix.rows + unit, depth, stride).squares / depth);
    // A unit of zeros gets a scale of zero, so that it gives exactly its bias.
    const double scale = std::exp2(std::round(std::log2(size)));
    // Rounding errors grow with the scale, however small the activations that such weights meet.
    if (scale > 16) return {};
    const double inverse = scale == 0 ? 0 : 1 / scale;
    float* weights = rows + unit;
    for (int64_t k = 0; k < depth; ++k) {
      weights[k * stride] = static_cast<float>(matrix.rows[k * stride + unit] * inverse);
    }
    double own_term = 0;
    for (int64_t k = 0; k < third; ++k) {
      own_term += double{weights[k * stride]} * weights[(k + third) * stride];
    }
    scales[unit] = static_cast<float>(scale);
    offsets[unit] = static_cast<float>((matrix.bias ? matrix.bias[unit] : 0) - own_term * scale);
  }
  return {rows, scales, offsets};
}

PackedMatrix matrix_of(const float* rows, int64_t depth, int64_t stride, const float* bias,
                       Host& host) {
  PackedMatrix matrix{depth, stride, rows, bias, {}, {}};
  matrix.balanced = balanced(matrix, host);
  return matrix;
}

constexpr double kLargestSum = 2147483647;

// Each unit's weights get the finest step at which they fit 16 bits, and that is no finer than
// safe_step(their norms), at which their sum fits 32. An input of 1 is `one` in fixed point.
template <class SafeStep>
FixedPointMatrix in_fixed_point(const float* rows, int64_t depth, int64_t stride, double one,
                                SafeStep safe_step, Host& host) {
  auto* pairs = allocate_zeros<uint32_t>(host, ceil_div(depth, 2) * stride);
  float* scales = allocate<float>(host, stride);
  for (int64_t unit = 0; unit < stride; ++unit) {
    const Norms norms(rows + unit, depth, stride);
    // A NaN among the weights lives on in the scale.
    const double step = std::max(safe_step(norms), norms.largest / 32767);
    scales[unit] = static_cast<float>(step / one);
    if (!std::isfinite(step) || step == 0) continue;
    for (int64_t k = 0; k < depth; ++k) {
      const auto half = static_cast<uint16_t>(std::lrint(rows[k * stride + unit] / step));
      pairs[k / 2 * stride + unit] |= static_cast<uint32_t>(half) << (k % 2 * 16);
    }
  }
  return {reinterpret_cast<const int32_t*>(pairs), scales};
}

// States lie in [-1, 1], and rounding adds at most 1/2 to each of the H weights' magnitudes.
void add_fixed_point(PackedCell& packed, Host& host) {
  const double room = kLargestSum / kFixedPointOne - 0.5 * packed.hidden - 1;
  packed.recurrent.fixed_point = in_fixed_point(
      packed.recurrent.rows, packed.hidden, packed.stride, kFixedPointOne,
      [=](const Norms& norms) { return norms.sum / room; }, host);
}

// A sum is at most the product of the two vectors' lengths, to each of which rounding adds at most
// sqrt(I) / 2. Batch norm gives small inputs large weights, which would waste the bits of both, so
// each input first takes over the size of its weights.
void add_fixed_point(PackedDense& packed, Host& host) {
  const int64_t inputs = packed.weight.depth, stride = packed.weight.stride;
  float* sizes = allocate_zeros<float>(host, padded(inputs));
  std::vector<float> even(packed.weight.rows, packed.weight.rows + inputs * stride);
  for (int64_t k = 0; k < inputs; ++k) {
    float* row = &even[k * stride];
    sizes[k] = static_cast<float>(std::sqrt(Norms(row, stride, 1).squares));
    for (int64_t unit = 0; sizes[k] > 0 && unit < stride; ++unit) row[unit] /= sizes[k];
  }
  const double slack = std::sqrt(inputs) / 2 + 1;
  const double room = kLargestSum / (kFixedPointLength + slack) - slack;
  packed.input_scale = sizes;
  packed.weight.fixed_point = in_fixed_point(
      even.data(), inputs, stride, kFixedPointLength,
      [=](const Norms& norms) { return std::sqrt(norms.squares) / room; }, host);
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
  const auto matrix = [&](Floats weight, int64_t depth, const float* offset) {
    return matrix_of(transposed(weight, 0, depth, stride, scale, host), depth, stride, offset,
                     host);
  };
  PackedCell packed{
      .cell = cell,
      .inputs = inputs,
      .hidden = hidden,
      .gates = gates,
      .stride = stride,
      .input = matrix(weights.input, inputs, cell == Cell::kAigru ? nullptr : bias),
      .recurrent = matrix(weights.recurrent, hidden, nullptr),
      .bias = bias,
      .proposal_bias = proposal_bias,
  };
  if (precision == Precision::kInt16) add_fixed_point(packed, host);
  return packed;
}

PackedMlp measure(Activation activation, const Floats* weights, size_t count) {
  const size_t each = weights_per_layer(activation);
  expect(count % each == 1 && count > each && count / each <= kMostMlpLayers,
         "the attention MLP was given the wrong number of weights");
  expect_shape("the first weight", weights[0], {kAnySize, kAnySize});
  PackedMlp sizes{};
  sizes.inputs = weights[0].shape[1] / 3;
  sizes.depth = static_cast<int>(count / each);
  int64_t width = 3 * sizes.inputs;
  for (int i = 0; i < sizes.depth; ++i, weights += each) {
    expect_shape(i ? "the second weight" : "the first weight", weights[0], {kAnySize, width});
    width = sizes.layers[i].width = weights[0].shape[0];
    expect(sizes.inputs > 0 && width > 0, "the attention MLP's sizes must be at least 1");
    expect_shape(i ? "the second bias" : "the first bias", weights[1], {width});
    expect_vectors(activation, weights + 2, width);
    sizes.layers[i].activation.kind = activation;
    sizes.stride = larger(sizes.stride, padded(width));
  }
  expect_shape("the output weight", weights[0], {width});
  return sizes;
}

PackedMlp pack(Activation activation, const Floats* weights, size_t count, Host& host) {
  PackedMlp packed = measure(activation, weights, count);
  const int64_t inputs = packed.inputs, stride = packed.stride;
  const auto rows = [&](int64_t from, int64_t size) {
    return transposed(weights[0], from, size, stride, unscaled, host);
  };
  packed.query = rows(0, inputs);
  packed.key = rows(inputs, inputs);
  for (int i = 0; i < packed.depth; ++i, weights += weights_per_layer(activation)) {
    PackedMlp::Layer& layer = packed.layers[i];
    layer.matrix = i ? rows(0, packed.layers[i - 1].width) : rows(2 * inputs, inputs);
    layer.bias = padded_copy(weights[1], stride, 1, host);
    layer.activation = pack_activation(activation, weights + 2, stride, host);
  }
  packed.output = padded_copy(weights[0], stride, 1, host);
  return packed;
}

PackedDense measure(Activation activation, const Floats* weights) {
  expect_shape("the weight", weights[0], {kAnySize, kAnySize});
  const int64_t outputs = weights[0].shape[0], inputs = weights[0].shape[1];
  expect(inputs > 0 && outputs > 0, "a dense layer's sizes must be at least 1");
  expect_vectors(activation, weights + 1, outputs);
  PackedDense sizes{};
  sizes.activation.kind = activation;
  sizes.outputs = outputs;
  sizes.weight.depth = inputs;
  return sizes;
}

PackedDense pack(Activation activation, Precision precision, const Floats* weights, Host& host) {
  const PackedDense sizes = measure(activation, weights);
  const int64_t outputs = sizes.outputs, inputs = sizes.weight.depth;
  // With an odd number of cache lines to a row, a column does not crowd into a few of its sets.
  const int64_t stride = (ceil_div(outputs, kWidestVector) | 1) * kWidestVector;
  const float* rows = transposed(weights[0], 0, inputs, stride, unscaled, host);
  PackedDense packed{
      .activation = pack_activation(activation, weights + 1, stride, host),
      .outputs = outputs,
      .weight = matrix_of(rows, inputs, stride, nullptr, host),
      .input_scale = nullptr,
  };
  if (precision == Precision::kInt16) add_fixed_point(packed, host);
  return packed;
}

}  // namespace ctr
