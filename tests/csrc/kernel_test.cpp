// The CPU kernels against reference.h, on every instruction set that this CPU can run.
// tools/check-native runs this under sanitizers, on Arm, and on an x86 without AVX.
#include <cstdio>
#include <cstring>
#include <thread>

#include "core/heap_host.h"
#include "fields_reference.h"
#include "ids_reference.h"
#include "reference.h"

namespace ctr::test {
namespace {

// Users enough to fill the widest vectors, though their histories are half full on average.
const std::vector<Sizes> kCrowds = {{99, 1, 4, 5, 7}, {115, 1, 9, 36, 20}};

// Sizes and K: below, at and above the lengths, with more steps than a word has bits, with more
// candidates than a task has, and with each empty axis.
const std::vector<std::pair<Sizes, int64_t>> kSearches = {
    {{3, 1, 5, 3, 1}, 1},  {{2, 16, 9, 36, 36}, 4}, {{2, 70, 12, 4, 7}, 3}, {{27, 1, 7, 9, 17}, 3},
    {{9, 2, 6, 5, 33}, 5}, {{2, 3, 70, 6, 5}, 16},  {{3, 5, 4, 4, 5}, 4},   {{3, 9, 4, 4, 5}, 1000},
    {{0, 2, 3, 4, 5}, 2},  {{2, 0, 3, 4, 5}, 2},    {{2, 3, 0, 4, 5}, 2},
};

int passed = 0, failed = 0;

void check(bool holds, const std::string& what) {
  ++(holds ? passed : failed);
  if (!holds) std::printf("FAILED %s\n", what.c_str());
}

// Real threads, and memory full of NaN, so that reading what was never written shows.
class TestHost : public HeapHost {
 public:
  TestHost(const char* instruction_set, int threads)
      : HeapHost(kernels_named(instruction_set)), threads_(threads) {}

  int threads() const override { return threads_; }
  void run(int workers, Job job, void* context) override {
    std::vector<std::jthread> pool;
    for (int worker = 0; worker < workers; ++worker) pool.emplace_back(job, context, worker);
  }
  void* allocate(size_t bytes) override {
    return std::memset(HeapHost::allocate(bytes), 0xff, bytes);
  }

 private:
  const int threads_;
};

template <class Body>
void on_every_instruction_set(const std::string& name, Body body) {
  for (int rank = 0; instruction_set(rank); ++rank)
    body(instruction_set(rank), name + " on " + instruction_set(rank));
}

template <class Call>
std::vector<float> output_of(const Call& call, Host& host) {
  int64_t size = 1;
  for (const int64_t axis : call.output_shape) size *= axis;
  std::vector<float> output(size, NAN);
  forward(call, output.data(), host);
  return output;
}

template <class Case>
std::vector<float> run(const Case& c, const char* isa, Precision precision, int threads = 1) {
  TestHost host(isa, threads);
  return output_of(c.call(precision, host), host);
}

void test_forward(const RecurrenceCase& c, const std::string& name) {
  const Doubles expected = c.expected(c.exact_arguments());
  on_every_instruction_set(name, [&](const char* isa, const std::string& what) {
    const std::vector<float> alone = run(c, isa, Precision::kFloat32);
    // A search subtracts nearly equal attention weights, and divides by what is left.
    check(largest_error(alone, expected) < (c.search ? 1e-5 : 2e-6), "forward: " + what);
    check(run(c, isa, Precision::kFloat32, 3) == alone, "threads change nothing: " + what);
    check(largest_error(run(c, isa, Precision::kInt16), expected) < 5e-4, "int16: " + what);
  });
}

// Each gradient's inner product with a random direction is the reference's slope along it.
void test_backward(const RecurrenceCase& c, const std::string& name, std::mt19937& rng) {
  const int64_t rows = c.attention == Attention::kNone ? c.sizes.steps : c.sizes.candidates;
  const Tensor weighting = random_tensor({c.sizes.users, rows, c.sizes.hidden}, 1, rng);
  std::vector<Tensor> directions;
  Doubles slopes;
  for (const Tensor& argument : c.arguments) {
    directions.push_back(random_tensor(argument.shape, 1, rng));
    slopes.push_back(c.slope(slopes.size(), directions.back(), weighting));
  }
  on_every_instruction_set(name, [&](const char* isa, const std::string& what) {
    TestHost host(isa, 2);
    std::vector<std::vector<float>> d;
    for (const Tensor& argument : c.arguments) d.emplace_back(argument.values.size(), NAN);
    backward(c.call(Precision::kFloat32, host), c.weights(), weighting.view(),
             {d[0].data(), d[1].data(), d[2].data(), d[3].data(), d[4].data(), d[5].data()}, host);
    for (size_t argument = 0; argument < d.size(); ++argument) {
      double along = 0, squares = 0;
      for (size_t i = 0; i < d[argument].size(); ++i) {
        along += double{d[argument][i]} * directions[argument].values[i];
        squares += d[argument][i] * d[argument][i];
      }
      check(std::fabs(along - slopes[argument]) < 1e-5 * (1 + std::sqrt(squares)),
            "gradient " + std::to_string(argument) + ": " + what);
    }
  });
}

void test_extremes(const RecurrenceCase& clean, const std::string& name) {
  on_every_instruction_set(name, [&](const char* isa, const std::string& what) {
    for (const Precision precision : {Precision::kFloat32, Precision::kInt16}) {
      RecurrenceCase loud = clean;
      for (float& value : loud.arguments[loud.kSequence].values) value = std::copysign(1e4f, value);
      const auto states = run(loud, isa, precision);
      check(std::all_of(states.begin(), states.end(),
                        [](float h) { return std::fabs(h) <= 1.00001f; }),
            "saturates: " + what);
      for (size_t argument = 0; argument < clean.arguments.size(); ++argument) {
        if (clean.arguments[argument].values.empty()) continue;
        RecurrenceCase spoilt = clean;
        spoilt.arguments[argument].values[0] = NAN;
        check(std::isnan(run(spoilt, isa, precision)[0]),
              "keeps NaN " + std::to_string(argument) + ": " + what);
      }
    }
  });
}

// Weights of one sign against saturated states make the largest sum that fixed point can meet.
void test_fixed_point_cannot_overflow(std::mt19937& rng) {
  RecurrenceCase c(Cell::kAigru, Attention::kDot, {1, 32, 4, 3, 130}, rng);
  for (float& weight : c.arguments[c.kRecurrent].values) weight = 0.01f;
  std::vector<float>& bias = c.arguments[c.kInputBias].values;
  std::fill(bias.begin() + 130, bias.begin() + 260, -30.0f);
  std::fill(bias.begin() + 260, bias.end(), 0.0f);
  for (float& value : c.arguments[c.kRecurrentBias].values) value = 8;
  const Doubles expected = c.expected(c.exact_arguments());
  on_every_instruction_set("the largest sum", [&](const char* isa, const std::string& what) {
    const std::vector<float> states = run(c, isa, Precision::kInt16);
    check(expected[0] > 0.9999 && largest_error(states, expected) < 1e-5, what);
  });
}

// Winograd's form would lose the smaller operand's digits, were the two not kept of a size.
void test_operands_of_unlike_size(const Sizes& sizes, std::mt19937& rng) {
  for (const float factor : {1000.0f, 30.0f, 0.3f, 0.001f}) {
    RecurrenceCase c(Cell::kAugru, Attention::kScores, sizes, rng);
    std::fill(c.given_lengths.begin(), c.given_lengths.end(), sizes.steps);
    c.arguments[c.kSequence] = random_tensor(c.sequence.shape, factor, rng);
    for (float& weight : c.arguments[c.kInput].values) weight /= factor;
    test_forward(c, "inputs of " + std::to_string(factor) + " " + sizes.text());
  }
}

// Twelve steps have no attention at all, so they tie with the floor and four turns are spare.
void test_search_with_ties(std::mt19937& rng) {
  RecurrenceCase c(Cell::kAugru, Attention::kScores, {1, 3, 14, 5, 7}, rng, 6);
  std::vector<float>& scores = c.arguments[c.kAttend].values;
  for (size_t i = 0; i < scores.size(); ++i) scores[i] -= i % 7 == 3 ? 0 : 1e4f;
  test_forward(c, "ties");
  test_backward(c, "ties", rng);
}

void test_dense(const DenseCase& c, const std::string& name) {
  const Doubles expected = c.expected();
  on_every_instruction_set(name, [&](const char* isa, const std::string& what) {
    const std::vector<float> alone = run(c, isa, Precision::kFloat32);
    check(largest_error(alone, expected) < 2e-6, what);
    check(run(c, isa, Precision::kFloat32, 3) == alone, "threads change nothing: " + what);
    check(largest_error(run(c, isa, Precision::kInt16), expected) < 5e-4, "int16: " + what);
  });
}

void test_dense_extremes(const DenseCase& clean, const std::string& name) {
  DenseCase uneven = clean, aligned = clean;
  // What batch norm does to inputs of different sizes. The first row of inputs is all zero.
  const size_t inputs = clean.input.shape[2];
  const auto size = [&](size_t i) { return std::pow(10.0f, i % inputs % 7 - 3.0f); };
  for (size_t i = 0; i < clean.input.values.size(); ++i)
    uneven.input.values[i] *= i < inputs ? 0 : size(i);
  for (size_t i = 0; i < clean.weights[0].values.size(); ++i)
    uneven.weights[0].values[i] /= size(i);
  test_dense(uneven, "uneven " + name);
  // Parallel vectors make the largest sum that fixed point can meet.
  std::fill(aligned.input.values.begin(), aligned.input.values.end(), 0.5f);
  std::fill(aligned.weights[0].values.begin(), aligned.weights[0].values.end(), 1.0f / inputs);
  test_dense(aligned, "aligned " + name);

  on_every_instruction_set(name, [&](const char* isa, const std::string& what) {
    for (const Precision precision : {Precision::kFloat32, Precision::kInt16}) {
      for (int argument = 0; argument < 3; ++argument) {
        DenseCase c = clean;
        (argument == 0 ? c.input : argument == 1 ? c.offset : c.weights[0]).values[0] = NAN;
        const std::vector<float> output = run(c, isa, precision);
        check(std::isnan(output[0]) && (argument > 0 || !std::isnan(output.back())),
              "keeps NaN " + std::to_string(argument) + ": " + what);
      }
    }
  });
}

void test_ids_and_fields(const IdsCase& c, const FieldsCase& fields, const std::string& name) {
  on_every_instruction_set(name, [&](const char* isa, const std::string& what) {
    TestHost host(isa, 2);
    const auto agrees = [&](const auto& call, const Doubles& expected, double tolerance) {
      return largest_error(output_of(call, host), expected) <= tolerance;
    };
    check(agrees(c.lookup(), c.looked_up(), 0), "lookup: " + what);
    check(agrees(c.pool_by_age(), c.pooled(), 2e-6), "pooling by age: " + what);
    check(agrees(c.counts(), c.counted(), 2e-6), "counts: " + what);
    check(agrees(c.mean(), c.averaged(), 1e-6), "mean: " + what);
    check(agrees(fields.numbers(), fields.embedded(), 4e-6), "numbers: " + what);
    check(agrees(fields.pairs<false>(), fields.multiplied(false), 1e-6), "products: " + what);
    check(agrees(fields.pairs<true>(), fields.multiplied(true), 4e-6), "dots: " + what);
  });
}

void test_mlp(const MlpCase& c, const std::string& name) {
  const Doubles expected = c.expected();
  std::vector<Floats> weights;
  for (const Tensor& weight : c.weights) weights.push_back(weight.view());
  on_every_instruction_set(name, [&](const char* isa, const std::string& what) {
    TestHost host(isa, 2);
    const MlpScores call = describe(pack(c.activation, weights.data(), weights.size(), host),
                                    c.sequence.view(), c.lengths(), c.queries.view());
    check(largest_error(output_of(call, host), expected) < 2e-6, what);
  });
}

}  // namespace
}  // namespace ctr::test

// An argument names the one cell to test.
int main(int count, char** arguments) {
  using namespace ctr;
  using namespace ctr::test;
  std::mt19937 rng(0);
  for (const auto& [cell, attention] : kForms) {
    if (count > 1 && std::strcmp(arguments[1], cell) != 0) continue;
    const auto problem = [&](Sizes sizes, int64_t search = 0) {
      return RecurrenceCase(cell_named(cell), attention_named(attention), sizes, rng, search);
    };
    const std::string form = std::string(cell) + " " + attention + " ";
    for (const Sizes& sizes : kAwkwardSizes) {
      test_forward(problem(sizes), form + sizes.text());
      test_backward(problem(sizes), form + sizes.text(), rng);
    }
    for (const Sizes& sizes : {Sizes{1, 1, 4, 5, 7}, Sizes{1, 33, 4, 5, 7}})
      test_extremes(problem(sizes), form + sizes.text());
    for (const Sizes& sizes : kCrowds) test_forward(problem(sizes), form + sizes.text());
    test_extremes(problem(kCrowds[0]), form + kCrowds[0].text());

    if (cell_named(cell) != Cell::kAugru && cell_named(cell) != Cell::kAgru) continue;
    for (const auto& [sizes, search] : kSearches) {
      const std::string name = form + "K=" + std::to_string(search) + " " + sizes.text();
      test_forward(problem(sizes, search), name);
      test_backward(problem(sizes, search), name, rng);
    }
    test_extremes(problem({1, 33, 4, 5, 7}, 4), form + "searching");
  }
  for (const Sizes& sizes : {kCrowds[0], Sizes{1, 3, 6, 90, 36}})
    test_operands_of_unlike_size(sizes, rng);
  test_search_with_ties(rng);
  for (const Sizes& sizes : kAwkwardSizes)
    test_ids_and_fields({sizes, rng}, {sizes, rng}, sizes.text());
  test_ids_and_fields({{400, 2, 20, 0, 18}, rng}, {{50, 100, 0, 0, 18}, rng}, "several tasks");
  for (const char* name : kActivations) {
    const Activation activation = activation_named(name);
    const std::string form = name + std::string(" ");
    for (const Sizes& sizes : kAwkwardSizes) {
      test_dense(DenseCase(activation, sizes, sizes.steps % 2, rng), form + sizes.text());
      for (const int layers : {1, 2})
        test_mlp(MlpCase(activation, layers, sizes, rng), form + "attention " + sizes.text());
    }
    const DenseCase wide(activation, {2, 15, 0, 145, 80}, false, rng);
    test_dense(wide, form + "wide");
    test_dense_extremes(wide, form + "wide");
  }
  test_fixed_point_cannot_overflow(rng);
  for (int rank = 0; instruction_set(rank); ++rank) std::printf("%s ", instruction_set(rank));
  std::printf("\nkernels: %d passed, %d failed\n", passed, failed);
  return failed != 0;
}
