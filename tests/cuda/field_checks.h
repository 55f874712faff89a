// The checks of cuda/fields.h: the operators on ids and fields, and a dense layer's activation.
#pragma once

#include "check.h"
#include "fields_reference.h"
#include "ids_reference.h"

namespace ctr::test {

// The call is made when the check runs, since it points into the copy of the case.
template <class Case, class Call>
std::function<bool()> gives(const Case& c, Call (Case::*call)() const, Doubles expected,
                            double tolerance) {
  return [=] { return largest_error(output_of((c.*call)()), expected) <= tolerance; };
}

// The product is cuBLAS's part, so here it is a plain loop.
inline std::function<bool()> activation_agrees(const DenseCase& c) {
  return [c, expected = c.expected()] {
    std::vector<Floats> weights;
    for (const Tensor& weight : c.weights) weights.push_back(weight.view());
    const Dense call =
        describe(measure(c.activation, weights.data()), c.input.view(), c.offset.view());
    const Doubles matrix = widened(c.weights[0]), input = widened(c.input);
    std::vector<float> output;
    for (int64_t row = 0; row < call.users * call.candidates; ++row) {
      const Doubles zeros(call.weights.outputs);
      for (const double sum : affine(matrix, zeros, slice(input, row, c.input.shape[2])))
        output.push_back(sum);
    }
    TestDevice device;
    cuda::activate(call, weights.data() + 1, output.data(), device);
    return largest_error(output, expected) < 2e-6;
  };
}

inline bool is_nan(float x) { return std::isnan(x); }

// What the CPU would refuse. The sanitizer sees a read outside a tensor.
inline bool survives_wrong_weights(const IdsCase& ids, const FieldsCase& fields) {
  bool holds = true;
  for (const int64_t wrong : {int64_t{-1}, int64_t{1000}, INT64_MAX, INT64_MIN + 1000}) {
    const int64_t values[] = {wrong, wrong, wrong};
    Lookup lookup = ids.lookup();
    PoolByAge pool = ids.pool_by_age();
    EmbedNumbers numbers = fields.numbers();
    PairProducts<false> products = fields.pairs<false>();
    PairProducts<true> dots = fields.pairs<true>();
    lookup.table.sizes = pool.table.sizes = numbers.moduli = products.first = dots.second = values;
    for (const auto& output : {output_of(lookup), output_of(pool)})
      holds &= lookup.count == 0 || std::ranges::any_of(output, is_nan);
    for (const auto& output : {output_of(numbers), output_of(products), output_of(dots)})
      holds &= std::ranges::all_of(output, is_nan);
  }
  return holds;
}

inline std::vector<Check> field_checks(const Sizes& sizes, std::mt19937& rng) {
  std::vector<Check> checks;
  const auto add = [&](const std::string& name, std::function<bool()> holds) {
    checks.push_back({name + " " + sizes.text(), holds});
  };
  const IdsCase ids(sizes, rng);
  const FieldsCase fields(sizes, rng);
  add("lookup", gives(ids, &IdsCase::lookup, ids.looked_up(), 0));
  add("pooling by age", gives(ids, &IdsCase::pool_by_age, ids.pooled(), 2e-6));
  add("counts", gives(ids, &IdsCase::counts, ids.counted(), 2e-6));
  add("mean", gives(ids, &IdsCase::mean, ids.averaged(), 1e-6));
  add("numbers", gives(fields, &FieldsCase::numbers, fields.embedded(), 4e-6));
  add("products", gives(fields, &FieldsCase::pairs<false>, fields.multiplied(false), 1e-6));
  add("dots", gives(fields, &FieldsCase::pairs<true>, fields.multiplied(true), 4e-6));
  for (const char* name : kActivations) {
    const DenseCase layer(activation_named(name), sizes, rng() % 2, rng);
    add(std::string("dense ") + name, activation_agrees(layer));
  }
  if (sizes.users != 1 || sizes.candidates > 2) return checks;

  // Where that is quick: more of each thing than a team has in flight.
  const IdsCase long_history({2, 2, 300, 2, 2}, rng, {.columns = 6, .ages = 70, .rates = 7});
  const IdsCase many_columns({1, 1, 1, 1, 2}, rng, {.columns = 131});
  const DenseCase wide(Activation::kLayerDice, {2, 1, 1, 2, 260}, false, rng);
  add("many ages", gives(long_history, &IdsCase::pool_by_age, long_history.pooled(), 1e-5));
  add("many rates", gives(long_history, &IdsCase::counts, long_history.counted(), 2e-6));
  add("many steps", gives(long_history, &IdsCase::mean, long_history.averaged(), 1e-6));
  add("many columns", gives(many_columns, &IdsCase::lookup, many_columns.looked_up(), 0));
  add("many units", activation_agrees(wide));
  add("wrong weights", [=] { return survives_wrong_weights(ids, fields); });
  return checks;
}

}  // namespace ctr::test
