// Random problems for the operators that start from ids, and their answers by plain loops.
#pragma once

#include "core/fields.h"
#include "reference.h"

namespace ctr::test {

// The same ids serve as [C * U, T] to look up and to pool. Those to count are [C * U, T, B].
// sizes.hidden is the table's width.
class IdsCase : Histories {
 public:
  IdsCase(Sizes s, std::mt19937& rng)
      : Histories(s, rng),
        ids_(s.users * kColumns * s.steps),
        had_(ids_.size() * kHad),
        wanted_(kColumns * s.users * s.candidates * kWanted),
        table_(random_tensor({32, s.hidden}, 1, rng)),
        factors_(random_tensor({kAges, s.hidden}, 1, rng)),
        shapes_{{kColumns * s.users, s.steps},
                {kColumns * s.users, s.steps, kHad},
                {kColumns * s.users, s.candidates, kWanted}} {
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
                    {kSizes, &kColumns, 1}, rates_.view());
  }
  MeanOfSteps mean() const { return describe(sequence.view(), lengths()); }

  Doubles looked_up() const {
    Doubles output;
    const int64_t count = sizes.users * sizes.steps;
    for (int64_t n = 0; n < count; ++n) {
      for (int64_t c = 0; c < kColumns; ++c) {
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
      for (int64_t d = 0; age >= 0 && age < kAges && d < sizes.hidden; ++d) {
        output[user * sizes.hidden + d] += value(i / sizes.steps / sizes.users, ids_[i], d) *
                                           factors_.values[age * sizes.hidden + d];
      }
    }
    return output;
  }

  Doubles counted() const {
    const int64_t rates = std::ssize(rates_.values), width = kColumns * rates + 1;
    Doubles output(sizes.users * sizes.candidates * width);
    for (int64_t i = 0; i < std::ssize(wanted_); ++i) {
      const int64_t row = i / kWanted / sizes.candidates, id = wanted_[i];
      const int64_t user = row % sizes.users, column = row / sizes.users;
      double* own = &output[i / kWanted % (sizes.users * sizes.candidates) * width];
      own[width - 1] = length(user);
      for (int64_t j = 0; id >= 2 && id < kSizes[column] && j < length(user) * kHad; ++j) {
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
  static constexpr int64_t kColumns = 3, kHad = 3, kWanted = 2, kAges = 4;
  static constexpr int64_t kSizes[] = {23, 2, 7}, kStarts[] = {0, 23, 25};

  Table table() const { return table_of({kSizes, &kColumns, 1}, table_.view()); }

  double value(int64_t column, int64_t id, int64_t d) const {
    const int64_t row = kStarts[column] + (id >= 0 && id < kSizes[column] ? id : 1);
    return table_.values[row * sizes.hidden + d];
  }

  std::vector<int64_t> ids_, had_, wanted_;
  const Tensor table_, factors_, rates_{{3}, {0, -0.1f, -2}};
  const int64_t shapes_[3][3];
};

}  // namespace ctr::test
