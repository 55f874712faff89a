// Random problems, and their answers by plain loops over the formulas in double precision.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "core/attention_mlp.h"
#include "core/dense.h"
#include "core/recurrence.h"

namespace ctr::test {

using Doubles = std::vector<double>;

struct Tensor {
  std::vector<int64_t> shape;
  std::vector<float> values;

  Floats view() const { return {values.data(), shape.data(), shape.size()}; }
};

inline Tensor random_tensor(std::vector<int64_t> shape, float spread, std::mt19937& rng) {
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  Tensor tensor{shape, std::vector<float>(count)};
  for (float& value : tensor.values) value = std::uniform_real_distribution(-spread, spread)(rng);
  return tensor;
}

struct Sizes {
  int64_t users, candidates, steps, inputs, hidden;

  std::string text() const {
    return "U=" + std::to_string(users) + " N=" + std::to_string(candidates) +
           " T=" + std::to_string(steps) + " I=" + std::to_string(inputs) +
           " H=" + std::to_string(hidden);
  }
};

// The first user's length is past T and the others' run from below 0. Padding holds NaN.
struct Histories {
  Sizes sizes;
  Tensor sequence;
  std::vector<int64_t> given_lengths;

  Histories(Sizes s, std::mt19937& rng)
      : sizes(s), sequence(random_tensor({s.users, s.steps, s.inputs}, 1, rng)) {
    for (int64_t user = 0; user < s.users; ++user) {
      given_lengths.push_back(user ? std::uniform_int_distribution<int64_t>(-1, s.steps)(rng)
                                   : s.steps + 2);
      const auto start = sequence.values.begin() + user * s.steps * s.inputs;
      std::fill(start + length(user) * s.inputs, start + s.steps * s.inputs, NAN);
    }
  }

  int64_t length(int64_t user) const {
    return std::clamp<int64_t>(given_lengths[user], 0, sizes.steps);
  }
  Lengths lengths() const { return {given_lengths.data(), &sizes.users, 1}; }
};

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

inline Doubles affine(const Doubles& matrix, const Doubles& bias, const Doubles& x) {
  Doubles y = bias;
  for (size_t i = 0; i < y.size(); ++i) {
    for (size_t k = 0; k < x.size(); ++k) y[i] += matrix[i * x.size() + k] * x[k];
  }
  return y;
}

inline Doubles slice(const Doubles& values, int64_t index, int64_t size) {
  return {values.begin() + index * size, values.begin() + (index + 1) * size};
}

inline Doubles widened(const Tensor& tensor) {
  return {tensor.values.begin(), tensor.values.end()};
}

struct RecurrenceCase : Histories {
  enum { kSequence, kAttend, kInput, kRecurrent, kInputBias, kRecurrentBias };

  Cell cell;
  Attention attention;
  int64_t search;
  std::vector<Tensor> arguments;  // in the order above

  RecurrenceCase(Cell cell, Attention attention, Sizes s, std::mt19937& rng, int64_t search = 0)
      : Histories(s, rng), cell(cell), attention(attention), search(search) {
    if (attention == Attention::kNone) sizes.candidates = 1;
    const int64_t units = (cell == Cell::kAgru ? 2 : 3) * s.hidden;
    const int64_t last = attention == Attention::kDot      ? s.inputs
                         : attention == Attention::kScores ? s.steps
                                                           : 0;
    arguments = {sequence,
                 random_tensor({s.users, s.candidates, last}, 1, rng),
                 random_tensor({units, s.inputs}, 2 / std::sqrt(s.inputs), rng),
                 random_tensor({units, s.hidden}, 2 / std::sqrt(s.hidden), rng),
                 random_tensor({units}, 0.5, rng),
                 random_tensor({units}, 0.5, rng)};
  }

  CellWeights weights() const {
    return {arguments[kInput].view(), arguments[kRecurrent].view(), arguments[kInputBias].view(),
            arguments[kRecurrentBias].view()};
  }

  Recurrence call(Precision precision, Host& host) const {
    return describe(pack(cell, precision, weights(), host), attention, arguments[kSequence].view(),
                    lengths(), arguments[kAttend].view(), search);
  }

  std::vector<Doubles> exact_arguments() const {
    std::vector<Doubles> exact;
    for (const Tensor& argument : arguments) exact.push_back(widened(argument));
    return exact;
  }

  Doubles expected(const std::vector<Doubles>& given) const {
    Doubles output;
    for (int64_t user = 0; user < sizes.users; ++user) {
      for (int64_t n = 0; n < sizes.candidates; ++n) {
        const Doubles shares = attention_of(given, user, n);
        Doubles h(sizes.hidden);
        for (int64_t t = 0; t < length(user); ++t) {
          h = step(given, slice(given[kSequence], user * sizes.steps + t, sizes.inputs), shares[t],
                   h);
          if (attention == Attention::kNone) output.insert(output.end(), h.begin(), h.end());
        }
        if (attention == Attention::kNone) h.assign((sizes.steps - length(user)) * sizes.hidden, 0);
        output.insert(output.end(), h.begin(), h.end());
      }
    }
    return output;
  }

  // The slope of output . weighting as one argument moves along `direction`.
  double slope(int argument, const Tensor& direction, const Tensor& weighting) const {
    constexpr double kStep = 1e-5;
    double difference = 0;
    for (const double sign : {1.0, -1.0}) {
      std::vector<Doubles> moved = exact_arguments();
      for (size_t i = 0; i < direction.values.size(); ++i)
        moved[argument][i] += sign * kStep * direction.values[i];
      const Doubles output = expected(moved);
      for (size_t i = 0; i < output.size(); ++i)
        difference += sign * output[i] * weighting.values[i];
    }
    return difference / (2 * kStep);
  }

  Doubles attention_of(const std::vector<Doubles>& given, int64_t user, int64_t n) const {
    const int64_t candidate = user * sizes.candidates + n;
    Doubles shares(length(user));
    double total = 0;
    for (int64_t t = 0; t < length(user); ++t) {
      double score =
          attention == Attention::kScores ? given[kAttend][candidate * sizes.steps + t] : 0;
      for (int64_t k = 0; attention == Attention::kDot && k < sizes.inputs; ++k) {
        score += given[kAttend][candidate * sizes.inputs + k] *
                 given[kSequence][(user * sizes.steps + t) * sizes.inputs + k];
      }
      total += shares[t] = std::exp(search ? score - std::log(length(user) - t) : score);
    }
    for (double& share : shares) share /= total;
    return search ? searched(shares) : shares;
  }

 private:
  // Every step is still taken, with a share of zero for those that the kernel leaves out.
  Doubles searched(Doubles shares) const {
    Doubles sorted = shares;
    std::sort(sorted.rbegin(), sorted.rend());
    const double floor = search < std::ssize(sorted) ? sorted[search] : 0;
    double total = 1e-4;
    for (double& share : shares) total += share = std::max(0.0, share - floor);
    for (double& share : shares) share /= total;
    return shares;
  }

  Doubles step(const std::vector<Doubles>& given, Doubles s, double a, const Doubles& h) const {
    if (cell == Cell::kAigru) {
      for (double& value : s) value *= a;
    }
    const Doubles x = affine(given[kInput], given[kInputBias], s);
    const Doubles m = affine(given[kRecurrent], given[kRecurrentBias], h);
    const size_t size = h.size(), last = x.size() - size;
    Doubles gated(size), next(size);
    for (size_t i = 0; i < size; ++i) gated[i] = sigmoid(x[i] + m[i]) * h[i];
    const Doubles m_gated =
        cell == Cell::kAugruAuthors ? affine(given[kRecurrent], given[kRecurrentBias], gated) : m;
    for (size_t i = 0; i < size; ++i) {
      const double r = sigmoid(x[i] + m[i]), u = sigmoid(x[size + i] + m[size + i]);
      const double c = std::tanh(
          x[last + i] + (cell == Cell::kAugruAuthors ? m_gated[last + i] : r * m[last + i]));
      const double keep = cell == Cell::kAgru           ? 1 - a
                          : cell == Cell::kAugru        ? 1 - a * u
                          : cell == Cell::kAugruAuthors ? (1 - a) * u
                                                        : u;
      next[i] = keep * h[i] + (1 - keep) * c;
    }
    return next;
  }
};

inline const char* const kActivations[] = {"relu", "sigmoid", "prelu", "dice", "layer-dice"};

inline void add_vectors(Activation activation, int64_t units, std::vector<Tensor>& weights,
                        std::mt19937& rng) {
  for (size_t i = 0; i < vector_count(activation); ++i)
    weights.push_back(random_tensor({units}, 1, rng));
  if (activation != Activation::kLayerDice) return;
  for (float& epsilon : weights.back().values) epsilon = 0.1f + epsilon * epsilon;
}

inline Doubles activated(Activation activation, const Tensor* vectors, Doubles row) {
  const auto vector = [&](size_t i, size_t unit) {
    return i < vector_count(activation) ? vectors[i].values[unit] : 0;
  };
  double mean = 0, squares = 0;
  for (const double x : row) mean += x / row.size();
  for (size_t unit = 0; unit < row.size(); ++unit)
    squares += std::pow(row[unit] - mean, 2) + vector(1, unit);
  for (size_t unit = 0; unit < row.size(); ++unit) {
    const double x = row[unit];
    const double p =
        activation == Activation::kDice        ? sigmoid(vector(1, unit) * x + vector(2, unit))
        : activation == Activation::kLayerDice ? sigmoid((x - mean) / std::sqrt(squares))
                                               : x > 0;
    row[unit] =
        activation == Activation::kSigmoid ? sigmoid(x) : p * x + (1 - p) * vector(0, unit) * x;
  }
  return row;
}

// sizes.hidden is the width of the first layer.
struct MlpCase : Histories {
  Activation activation;
  Tensor queries;
  std::vector<Tensor> weights;

  MlpCase(Activation activation, int layers, Sizes s, std::mt19937& rng)
      : Histories(s, rng),
        activation(activation),
        queries(random_tensor({s.users, s.candidates, s.inputs}, 1, rng)) {
    int64_t inputs = 3 * s.inputs;
    for (int64_t units = s.hidden; layers-- > 0; inputs = units, units = units / 2 + 1) {
      weights.push_back(random_tensor({units, inputs}, 1 / std::sqrt(inputs), rng));
      weights.push_back(random_tensor({units}, 1, rng));
      add_vectors(activation, units, weights, rng);
    }
    weights.push_back(random_tensor({inputs}, 1 / std::sqrt(inputs), rng));
  }

  Doubles expected() const {
    std::vector<Doubles> w;
    for (const Tensor& weight : weights) w.push_back(widened(weight));
    const Doubles all_keys = widened(sequence), all_queries = widened(queries);
    Doubles scores(sizes.users * sizes.candidates * sizes.steps);
    for (int64_t pair = 0; pair < sizes.users * sizes.candidates; ++pair) {
      const int64_t user = pair / sizes.candidates;
      for (int64_t t = 0; t < length(user); ++t) {
        Doubles x = slice(all_queries, pair, sizes.inputs);
        const Doubles key = slice(all_keys, user * sizes.steps + t, sizes.inputs);
        x.insert(x.end(), key.begin(), key.end());
        for (size_t k = 0; k < key.size(); ++k) x.push_back(x[k] * key[k]);
        for (size_t i = 0; i + 1 < w.size(); i += weights_per_layer(activation))
          x = activated(activation, weights.data() + i + 2, affine(w[i], w[i + 1], x));
        scores[pair * sizes.steps + t] = affine(w.back(), {0}, x)[0];
      }
    }
    return scores;
  }
};

// sizes.hidden is the number of outputs. Steps play no part.
struct DenseCase {
  Activation activation;
  Tensor input, offset;
  std::vector<Tensor> weights;

  DenseCase(Activation activation, Sizes s, bool shares_offset, std::mt19937& rng)
      : activation(activation),
        input(random_tensor({s.users, s.candidates, s.inputs}, 1, rng)),
        offset(random_tensor({shares_offset ? 1 : s.users, 1, s.hidden}, 1, rng)),
        weights{random_tensor({s.hidden, s.inputs}, 1 / std::sqrt(s.inputs), rng)} {
    add_vectors(activation, s.hidden, weights, rng);
  }

  Dense call(Precision precision, Host& host) const {
    std::vector<Floats> views;
    for (const Tensor& weight : weights) views.push_back(weight.view());
    return describe(pack(activation, precision, views.data(), host), input.view(), offset.view());
  }

  Doubles expected() const {
    const Doubles matrix = widened(weights[0]), inputs = widened(input), offsets = widened(offset);
    Doubles output;
    for (int64_t row = 0; row < input.shape[0] * input.shape[1]; ++row) {
      const Doubles bias = slice(offsets, row / input.shape[1] % offset.shape[0], offset.shape[2]);
      const Doubles sums = affine(matrix, bias, slice(inputs, row, input.shape[2]));
      for (const double y : activated(activation, weights.data() + 1, sums)) output.push_back(y);
    }
    return output;
  }
};

// Infinite if either side has a NaN.
inline double largest_error(const std::vector<float>& actual, const Doubles& expected) {
  double largest = actual.size() == expected.size() ? 0 : INFINITY;
  for (size_t i = 0; i < actual.size() && largest < INFINITY; ++i) {
    const double error = std::fabs(actual[i] - expected[i]);
    largest = std::isnan(error) ? INFINITY : std::max(largest, error);
  }
  return largest;
}

inline const std::vector<std::pair<const char*, const char*>> kForms = {
    {"gru", "none"},     {"aigru", "dot"},         {"aigru", "scores"},
    {"agru", "dot"},     {"agru", "scores"},       {"augru", "dot"},
    {"augru", "scores"}, {"augru-authors", "dot"}, {"augru-authors", "scores"},
};

// Awkward hidden sizes and candidate counts, many users, a long history, and each empty axis.
inline const std::vector<Sizes> kAwkwardSizes = {
    {3, 1, 5, 3, 1},    {2, 15, 4, 9, 7},  {2, 16, 6, 36, 36}, {1, 17, 3, 20, 108},
    {1, 33, 2, 5, 130}, {1, 257, 3, 4, 7}, {27, 1, 7, 36, 36}, {14, 2, 5, 17, 16},
    {3, 3, 3, 33, 108}, {2, 1, 70, 6, 17}, {2, 40, 5, 1, 1},   {0, 2, 3, 4, 5},
    {2, 0, 3, 4, 5},    {2, 3, 0, 4, 5},   {2, 20, 0, 4, 5},   {5, 1, 17, 20, 4},
};

}  // namespace ctr::test
