// Random problems for the operators that start from ids, and their answers by plain loops.
#pragma once

#include "core/fields.h"
#include "reference.h"

namespace ctr::test {

struct IdsExtent {
  int64_t columns = 3, ages = 4, rates = 3;
};

// The same ids serve as [C * U, T] to look up and to pool. Those to count are [C * U, T, B].
// sizes.hidden is the table's width.
class IdsCase : Histories {
 public:
  IdsCase(Sizes s, std::mt19937& rng, IdsExtent extent = {})
      : Histories(s, rng),
        columns_(extent.columns),
        ages_(extent.ages),
        ids_(s.users * columns_ * s.steps),
        had_(ids_.size() * kHad),
        wanted_(columns_ * s.users * s.candidates * kWanted),
        table_(random_tensor({start_of(columns_), s.hidden}, 1, rng)),
        factors_(random_tensor({ages_, s.hidden}, 1, rng)),
        shapes_{{columns_ * s.users, s.steps},
                {columns_ * s.users, s.steps, kHad},
                {columns_ * s.users, s.candidates, kWanted}} {
    for (int64_t c = 0; c < columns_; ++c) sizes_.push_back(kSizes[c % 3]);
    rates_ = {{extent.rates}, {0, -0.1f, -2}};
    while (std::ssize(rates_.values) < extent.rates)
      rates_.values.push_back(-1.0f / (1 << 2 * rates_.values.size()));
    for (auto* ids : {&ids_, &had_, &wanted_}) {
      for (int64_t& id : *ids) {
        id = std::uniform_int_distribution<int64_t>(-3, 25)(rng);
        if (id == 25) id = (int64_t{1} << 32) + 2;
      }
    }
  }

  Lookup lookup() const { return describe(table(), {ids_.data(), shapes_[0], 2}); }
  PoolByAge pool_by_age() const {
    return describe(table(), {ids_.data(), shapes_[0], 2}, lengths(), factors_.view());
  }
  Counts counts() const {
    return describe({had_.data(), shapes_[1], 3}, lengths(), {wanted_.data(), shapes_[2], 3},
                    {sizes_.data(), &columns_, 1}, rates_.view());
  }
  MeanOfSteps mean() const { return describe(sequence.view(), lengths()); }

  Doubles looked_up() const {
    Doubles output;
    const int64_t count = sizes.users * sizes.steps;
    for (int64_t n = 0; n < count; ++n) {
      for (int64_t c = 0; c < columns_; ++c) {
        for (int64_t d = 0; d < sizes.hidden; ++d)
          output.push_back(value(c, ids_[c * count + n], d));
      }
    }
    return output;
  }

  Doubles pooled() const {
    Doubles output(sizes.users * sizes.hidden);
    for (int64_t i = 0; i < std::ssize(ids_); ++i) {
      const int64_t user = i / sizes.steps % sizes.users, age = length(user) - 1 - i % sizes.steps;
      for (int64_t d = 0; age >= 0 && age < ages_ && d < sizes.hidden; ++d) {
        output[user * sizes.hidden + d] += value(i / sizes.steps / sizes.users, ids_[i], d) *
                                           factors_.values[age * sizes.hidden + d];
      }
    }
    return output;
  }

  Doubles counted() const {
    const int64_t rates = std::ssize(rates_.values), width = columns_ * rates + 1;
    Doubles output(sizes.users * sizes.candidates * width);
    for (int64_t i = 0; i < std::ssize(wanted_); ++i) {
      const int64_t row = i / kWanted / sizes.candidates, id = wanted_[i];
      const int64_t user = row % sizes.users, column = row / sizes.users;
      double* own = &output[i / kWanted % (sizes.users * sizes.candidates) * width];
      own[width - 1] = length(user);
      for (int64_t j = 0; id >= 2 && id < sizes_[column] && j < length(user) * kHad; ++j) {
        if (had_[row * sizes.steps * kHad + j] != id) continue;
        for (int64_t k = 0; k < rates; ++k) {
          own[column * rates + k] +=
              std::exp(double{rates_.values[k]} * (length(user) - 1 - j / kHad));
        }
      }
    }
    for (double& each : output) each = std::log1p(each) / 2;
    return output;
  }

  Doubles averaged() const {
    Doubles output(sizes.users * sizes.inputs);
    for (int64_t i = 0; i < std::ssize(sequence.values); ++i) {
      const int64_t user = i / sizes.inputs / sizes.steps;
      if (i / sizes.inputs % sizes.steps >= length(user)) continue;
      output[user * sizes.inputs + i % sizes.inputs] += double{sequence.values[i]} / length(user);
    }
    return output;
  }

 private:
  static constexpr int64_t kHad = 3, kWanted = 2;
  static constexpr int64_t kSizes[] = {23, 2, 7};  // over and over

  static int64_t start_of(int64_t column) {
    return column ? start_of(column - 1) + kSizes[(column - 1) % 3] : 0;
  }

  Table table() const { return table_of({sizes_.data(), &columns_, 1}, table_.view()); }

  double value(int64_t column, int64_t id, int64_t d) const {
    const int64_t row = start_of(column) + (id >= 0 && id < sizes_[column] ? id : 1);
    return table_.values[row * sizes.hidden + d];
  }

  const int64_t columns_, ages_;
  std::vector<int64_t> sizes_, ids_, had_, wanted_;
  const Tensor table_, factors_;
  Tensor rates_;
  const int64_t shapes_[3][3];
};

}  // namespace ctr::test
