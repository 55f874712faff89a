// Random problems for the operators that start from ids, and their answers by plain loops.
#pragma once

#include "core/ids.h"
#include "reference.h"

namespace ctr::test {

// The same ids serve as [C * U, T] to look up, as [U, C, T] to pool and as [U, T, B] to count.
// sizes.hidden is the table's width.
class IdsCase : Histories {
 public:
  IdsCase(Sizes s, std::mt19937& rng)
      : Histories(s, rng),
        ids_(s.users * kColumns * s.steps),
        wanted_(s.users * s.candidates * kWanted),
        table_(random_tensor({32, s.hidden}, 1, rng)),
        factors_(random_tensor({kAges, s.hidden}, 1, rng)),
        shapes_{{kColumns * s.users, s.steps},
                {s.users, kColumns, s.steps},
                {s.users, s.steps, kColumns},
                {s.users, s.candidates, kWanted}} {
    for (auto* ids : {&ids_, &wanted_}) {
      for (int64_t& id : *ids) {
        id = std::uniform_int_distribution<int64_t>(-3, 25)(rng);
        if (id == 25) id = (int64_t{1} << 32) + 2;
      }
    }
  }

  Lookup lookup() const { return describe(table(), {ids_.data(), shapes_[0], 2}); }
  PoolByAge pool_by_age() const {
    return describe(table(), {ids_.data(), shapes_[1], 3}, lengths(), factors_.view());
  }
  Counts counts() const {
    return describe({ids_.data(), shapes_[2], 3}, lengths(), {wanted_.data(), shapes_[3], 3},
                    {kSizes, &kOne, 1}, rates_.view());
  }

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
      const int64_t user = i / sizes.steps / kColumns, age = length(user) - 1 - i % sizes.steps;
      for (int64_t d = 0; age >= 0 && age < kAges && d < sizes.hidden; ++d) {
        output[user * sizes.hidden + d] +=
            value(i / sizes.steps % kColumns, ids_[i], d) * factors_.values[age * sizes.hidden + d];
      }
    }
    return output;
  }

  Doubles counted() const {
    const int64_t rates = std::ssize(rates_.values);
    Doubles output(sizes.users * sizes.candidates * rates);
    for (int64_t i = 0; i < std::ssize(wanted_); ++i) {
      const int64_t user = i / kWanted / sizes.candidates, id = wanted_[i];
      for (int64_t j = 0; id >= 2 && id < kSizes[0] && j < length(user) * kColumns; ++j) {
        if (ids_[user * sizes.steps * kColumns + j] != id) continue;
        for (int64_t k = 0; k < rates; ++k) {
          output[i / kWanted * rates + k] +=
              std::exp(double{rates_.values[k]} * (length(user) - 1 - j / kColumns));
        }
      }
    }
    return output;
  }

 private:
  static constexpr int64_t kColumns = 3, kWanted = 2, kAges = 4, kOne = 1;
  static constexpr int64_t kSizes[] = {23, 2, 7}, kStarts[] = {0, 23, 25};

  Table table() const { return table_of({kSizes, &kColumns, 1}, table_.view()); }

  double value(int64_t column, int64_t id, int64_t d) const {
    const int64_t row = kStarts[column] + (id >= 0 && id < kSizes[column] ? id : 1);
    return table_.values[row * sizes.hidden + d];
  }

  std::vector<int64_t> ids_, wanted_;
  const Tensor table_, factors_, rates_{{3}, {0, -0.1f, -2}};
  const int64_t shapes_[4][3];
};

}  // namespace ctr::test
