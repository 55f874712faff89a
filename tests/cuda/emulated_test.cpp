// The CUDA kernels, run by emulator/, against the reference that the CPU kernels answer to.
//
//   emulated_test            every form and size, in each order of threads
//   emulated_test barriers   passes only if removing any one barrier makes those checks fail
#include <cstdio>
#include <cstring>
#include <stdexcept>

#include "field_checks.h"

namespace ctr::test {
namespace {

using emulator::Order;

constexpr Order kOrders[] = {Order::kAscending, Order::kDescending, Order::kShuffled};

// Beyond reference.h's: each kind of block at its narrowest and widest, histories that outlast a
// feed's ring, and more than one tile along every axis.
const std::vector<Sizes> kBlockSizes = {
    {2, 2, 35, 41, 40}, {2, 1, 18, 3, 41}, {1, 2, 3, 2, 72},  {1, 1, 2, 2, 73},  {1, 1, 2, 2, 112},
    {2, 1, 10, 5, 113}, {1, 1, 9, 4, 128}, {2, 2, 3, 3, 129}, {1, 66, 2, 34, 2},
};
// Rows enough for tensor cores, at the edges of each width, and with users of every length in a
// band.
const std::vector<Sizes> kBandSizes = {{7, 3, 4, 5, 40}, {23, 1, 3, 2, 41}, {1, 21, 2, 3, 72}};

// With how many steps to keep: by rows of each kind and by bands, more turns than a feed's ring or
// a warp's lanes, more than there are steps, and each empty axis.
const std::pair<Sizes, int> kSearches[] = {
    {{2, 3, 9, 5, 7}, 1},  {{3, 2, 70, 6, 17}, 33}, {{2, 2, 6, 3, 129}, 2},
    {{7, 3, 9, 5, 36}, 4}, {{1, 21, 4, 3, 72}, 2},  {{4, 2, 5, 3, 4}, 9},
    {{0, 2, 3, 4, 5}, 2},  {{2, 0, 3, 4, 5}, 2},    {{2, 20, 0, 4, 5}, 2},
};

Recurrence call_for(const RecurrenceCase& c) {
  return describe(measure(c.cell, c.weights()), c.attention, c.arguments[c.kSequence].view(),
                  c.lengths(), c.arguments[c.kAttend].view(), c.search);
}

std::vector<float> run(const RecurrenceCase& c) { return output_of(call_for(c), c.weights()); }

std::function<bool()> forward_agrees(const RecurrenceCase& c) {
  return [c, expected = c.expected(c.exact_arguments())] {
    // As on a CPU: a search subtracts nearly equal weights, and divides by what is left.
    return largest_error(run(c), expected) < (c.search ? 1e-5 : 2e-6);
  };
}

// Each gradient's inner product with a random direction is the reference's slope along it.
std::function<bool()> backward_agrees(const RecurrenceCase& c, std::mt19937& rng) {
  const Recurrence call = call_for(c);
  const int64_t* shape = call.output_shape;
  const Tensor weighting = random_tensor({shape[0], shape[1], shape[2]}, 1, rng);
  std::vector<Tensor> directions;
  Doubles slopes;
  for (const Tensor& argument : c.arguments) {
    directions.push_back(random_tensor(argument.shape, 1, rng));
    slopes.push_back(c.slope(slopes.size(), directions.back(), weighting));
  }
  return [=] {
    TestDevice device;
    std::vector<std::vector<float>> d;
    for (const Tensor& argument : c.arguments) d.emplace_back(argument.values.size(), NAN);
    cuda::backward(call_for(c), c.weights(), weighting.view(),
                   {d[0].data(), d[1].data(), d[2].data(), d[3].data(), d[4].data(), d[5].data()},
                   device);
    for (size_t argument = 0; argument < d.size(); ++argument) {
      double along = 0, squares = 0;
      for (size_t i = 0; i < d[argument].size(); ++i) {
        along += double{d[argument][i]} * directions[argument].values[i];
        squares += d[argument][i] * d[argument][i];
      }
      if (!(std::fabs(along - slopes[argument]) < 1e-5 * (1 + std::sqrt(squares)))) return false;
    }
    return true;
  };
}

bool saturates(RecurrenceCase c) {
  for (float& value : c.arguments[c.kSequence].values) value = std::copysign(1e4f, value);
  return std::ranges::all_of(run(c), [](float h) { return std::fabs(h) <= 1.00001f; });
}

bool keeps_nan(const RecurrenceCase& clean) {
  for (size_t argument = 0; argument < clean.arguments.size(); ++argument) {
    if (clean.arguments[argument].values.empty()) continue;
    RecurrenceCase spoilt = clean;
    spoilt.arguments[argument].values[0] = NAN;
    if (!std::isnan(run(spoilt)[0])) return false;
  }
  return true;
}

// A view into a larger tensor need not start on a 16-byte boundary.
bool takes_any_alignment(const RecurrenceCase& c) {
  std::vector<float> shifted = c.arguments[c.kRecurrent].values;
  shifted.insert(shifted.begin(), NAN);
  CellWeights weights = c.weights();
  weights.recurrent.data = shifted.data() + 1;
  return output_of(call_for(c), weights) == run(c);
}

// Recurrent weights beyond float16's range, beside others that must lose no bits to them.
std::function<bool()> takes_any_weights(RecurrenceCase c) {
  c.arguments[c.kRecurrent].values[1] = 1e6f;
  return forward_agrees(c);
}

// Steps whose attention rounds to zero tie, and a tie with the floor leaves turns to spare.
std::function<bool()> takes_ties(RecurrenceCase c) {
  std::vector<float>& scores = c.arguments[c.kAttend].values;
  for (size_t i = 0; i < scores.size(); ++i) scores[i] = i % c.sizes.steps == 1 ? 0 : -200;
  return forward_agrees(c);
}

std::function<bool()> mlp_agrees(const MlpCase& c) {
  return [c, expected = c.expected()] {
    std::vector<Floats> weights;
    for (const Tensor& weight : c.weights) weights.push_back(weight.view());
    const MlpScores call = describe(measure(c.activation, weights.data(), weights.size()),
                                    c.sequence.view(), c.lengths(), c.queries.view());
    return largest_error(output_of(call, weights.data()), expected) < 2e-6;
  };
}

std::vector<Check> checks_at(const std::vector<Sizes>& all_sizes) {
  std::mt19937 rng(0);
  std::vector<Check> checks;
  for (const Sizes& sizes : all_sizes) {
    for (const auto& [cell, attention] : kForms) {
      const RecurrenceCase c(cell_named(cell), attention_named(attention), sizes, rng);
      const std::string name = std::string(cell) + " " + attention + " " + sizes.text();
      checks.push_back({"forward " + name, forward_agrees(c)});
      checks.push_back({"backward " + name, backward_agrees(c, rng)});
    }
    for (const char* name : kActivations) {
      const MlpCase c(activation_named(name), 1 + rng() % 2, sizes, rng);
      checks.push_back({name + (" " + sizes.text()), mlp_agrees(c)});
    }
    std::ranges::move(field_checks(sizes, rng), std::back_inserter(checks));
  }
  return checks;
}

std::vector<Check> every_check() {
  std::vector<Sizes> sizes = kAwkwardSizes;
  sizes.insert(sizes.end(), kBlockSizes.begin(), kBlockSizes.end());
  sizes.insert(sizes.end(), kBandSizes.begin(), kBandSizes.end());
  std::vector<Check> checks = checks_at(sizes);
  std::mt19937 rng(1);
  for (const auto& [size, search] : kSearches) {
    for (const auto& [cell, attention] :
         {std::pair{Cell::kAugru, Attention::kDot}, {Cell::kAgru, Attention::kScores}}) {
      const RecurrenceCase c(cell, attention, size, rng, search);
      const std::string name = "search of " + std::to_string(search) + " " + size.text();
      checks.push_back({"forward " + name, forward_agrees(c)});
      checks.push_back({"backward " + name, backward_agrees(c, rng)});
    }
  }
  for (const Sizes few_or_many : {Sizes{1, 2, 4, 5, 12}, Sizes{1, 21, 4, 5, 12}}) {
    const auto add_edges = [&](const RecurrenceCase& c, std::string form) {
      form += " " + few_or_many.text();
      checks.push_back({"saturates: " + form, [c] { return saturates(c); }});
      checks.push_back({"keeps NaN: " + form, [c] { return keeps_nan(c); }});
      checks.push_back({"any alignment: " + form, [c] { return takes_any_alignment(c); }});
      checks.push_back({"any weights: " + form, takes_any_weights(c)});
    };
    for (const auto& [cell, attention] : kForms) {
      add_edges({cell_named(cell), attention_named(attention), few_or_many, rng},
                std::string(cell) + " " + attention);
    }
    add_edges({Cell::kAugru, Attention::kDot, few_or_many, rng, 4}, "search");
    checks.push_back({"ties", takes_ties({Cell::kAugru, Attention::kScores, few_or_many, rng, 3})});
  }
  // So wide that a thread takes two units. One form, because the reference is slow.
  const RecurrenceCase wide(Cell::kAugruAuthors, Attention::kDot, {1, 1, 2, 2, 515}, rng);
  checks.push_back({"forward " + wide.sizes.text(), forward_agrees(wide)});
  checks.push_back({"backward " + wide.sizes.text(), backward_agrees(wide, rng)});
  return checks;
}

// Empty if the check holds in every order.
std::string failure_of(const Check& check) {
  for (const Order order : kOrders) {
    emulator::order = order;
    const std::string name = check.name + " in order " + std::to_string(static_cast<int>(order));
    try {
      if (!check.holds()) return name;
    } catch (const std::logic_error& error) {
      return name + ": " + error.what();
    }
  }
  return {};
}

int count_failures(const std::vector<Check>& checks) {
  int failed = 0;
  for (const Check& check : checks) {
    const std::string failure = failure_of(check);
    if (!failure.empty()) std::printf("FAILED %s\n", failure.c_str());
    failed += !failure.empty();
  }
  std::printf("emulated kernels: %zu passed, %d failed\n", checks.size() - failed, failed);
  return failed;
}

int count_unnoticed_barriers() {
  const std::vector<Check> checks = checks_at({kBlockSizes[0], kBandSizes[0]});
  if (count_failures(checks) || emulator::barriers_met.empty()) return 1;
  int unnoticed = 0;
  for (const emulator::Site& site : std::set(emulator::barriers_met)) {
    emulator::removed_barrier = site;
    std::string failure;
    for (size_t i = 0; i < checks.size() && failure.empty(); ++i) failure = failure_of(checks[i]);
    unnoticed += failure.empty();
    std::printf("without the barrier at %s:%d, %s fails\n", std::strrchr(site.file.data(), '/') + 1,
                site.line, failure.empty() ? "NOTHING" : failure.c_str());
  }
  return unnoticed;
}

}  // namespace
}  // namespace ctr::test

int main(int count, char** arguments) {
  using namespace ctr::test;
  const bool barriers = count > 1 && std::strcmp(arguments[1], "barriers") == 0;
  return (barriers ? count_unnoticed_barriers() : count_failures(every_check())) != 0;
}
