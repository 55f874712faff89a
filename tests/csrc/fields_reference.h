// Random problems for the operators on a table model's fields, and their answers by plain loops.
#pragma once

#include "core/fields.h"
#include "reference.h"

namespace ctr::test {

// sizes.hidden is the width of a field. Steps play no part.
class FieldsCase {
 public:
  FieldsCase(Sizes s, std::mt19937& rng)
      : rows_(s.users * s.candidates),
        width_(s.hidden),
        numbers_(random_tensor({kColumns * s.users, s.candidates}, 3, rng)),
        table_(random_tensor({kColumns, 2, s.hidden}, 0.2f, rng)),
        code_table_(random_tensor({3, s.hidden}, 1, rng)),
        left_(random_tensor({s.users, s.candidates, 2, s.hidden}, 0.5f, rng)),
        right_(random_tensor({s.users, s.candidates, 3, s.hidden}, 0.5f, rng)) {
    const float odd[] = {NAN, -2, 3, INFINITY, 5, -3e38f, 2, 0};
    for (size_t i = 0; i < numbers_.values.size(); i += 2) numbers_.values[i] = odd[i / 2 % 8];
  }

  EmbedNumbers numbers() const {
    return describe({center_.view(),
                     scale_.view(),
                     table_.view(),
                     {kModuli, &kColumns, 1},
                     slot_codes_.view(),
                     {kSlotRows, &kSlots, 1},
                     code_table_.view()},
                    numbers_.view());
  }
  template <bool Summed>
  PairProducts<Summed> pairs() const {
    return describe_pairs<Summed>(left_.view(), right_.view(), {kFirst, &kPairs, 1},
                                  {kSecond, &kPairs, 1});
  }

  Doubles embedded() const {
    Doubles output;
    for (int64_t place = 0; place < rows_ * kColumns; ++place) {
      const int64_t c = place % kColumns;
      const double x = numbers_.values[c * rows_ + place / kColumns];
      const double z = (x - center_.values[c]) / scale_.values[c];
      const int code = c == 0 ? (x == 5 ? 2 : -1) : x == 3 ? 1 : x == -2 ? 0 : -1;
      for (int64_t d = 0; d < width_; ++d) {
        const float* vectors = &table_.values[2 * c * width_ + d];
        const double logarithm = std::copysign(std::log1p(std::min(std::fabs(z), 1e9)), z);
        output.push_back((std::isfinite(x) ? logarithm * vectors[0] : vectors[width_]) +
                         (code < 0 ? 0 : code_table_.values[code * width_ + d]));
      }
    }
    return output;
  }

  Doubles multiplied(bool summed) const {
    Doubles output(rows_ * kPairs * (summed ? 1 : width_));
    for (int64_t i = 0; i < rows_ * kPairs * width_; ++i) {
      const int64_t d = i % width_, pair = i / width_ % kPairs, row = i / width_ / kPairs;
      output[summed ? i / width_ : i] +=
          double{left_.values[(row * 2 + kFirst[pair]) * width_ + d]} *
          right_.values[(row * 3 + kSecond[pair]) * width_ + d];
    }
    return output;
  }

 private:
  static constexpr int64_t kColumns = 2, kSlots = 4, kPairs = 3;
  static constexpr int64_t kModuli[] = {1, 3}, kSlotRows[] = {2, 1, 0, 0};
  static constexpr int64_t kFirst[] = {0, 1, 1}, kSecond[] = {2, 0, 2};

  const int64_t rows_, width_;
  Tensor numbers_;
  const Tensor table_, code_table_, left_, right_;
  const Tensor center_{{2}, {1, -4}}, scale_{{2}, {0.5f, 2}}, slot_codes_{{4}, {5, 3, -2, -4e7f}};
};

}  // namespace ctr::test
