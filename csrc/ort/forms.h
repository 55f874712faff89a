// How each operator's inputs and attributes become a call of the kernels, for either provider.
#pragma once

#include "core/attention_mlp.h"
#include "core/dense.h"
#include "core/fields.h"
#include "core/recurrence.h"
#include "ort/session.h"

namespace ctr::ort {

// Every operator takes its data and then its weights. A history's lengths come right after it.
constexpr size_t kLengthsInput = 1;

struct RecurrenceForm {
  using Packed = PackedCell;
  Cell cell;
  Attention attention;
  int64_t search = 0;

  static bool is_integer(size_t input) { return input == kLengthsInput; }
  size_t data_inputs() const { return attention == Attention::kNone ? 2 : 3; }
  size_t weight_inputs() const { return 4; }
  static CellWeights arrange(const Floats* w) { return {w[0], w[1], w[2], w[3]}; }
  Packed measure(const CellWeights& weights) const { return ctr::measure(cell, weights); }
  Packed pack(const Floats* weights, Precision precision, Host& host) const {
    return ctr::pack(cell, precision, arrange(weights), host);
  }
  Recurrence describe(const Packed& packed, const Tensors& call) const {
    return ctr::describe(packed, attention, call.input(0), call.input<int64_t>(kLengthsInput),
                         attention == Attention::kNone ? Floats{} : call.input(2), search);
  }
};

// Its node's attribute says how many steps to keep.
struct SearchForm : RecurrenceForm {
  void read_attributes(const Api& api, const KernelInfo* info) {
    check(api, api.KernelInfoGetAttribute_int64(info, "search", &search));
    if (search < 1) throw std::invalid_argument("the attribute search must be 1 or more");
  }
};

struct MlpForm {
  using Packed = PackedMlp;
  Activation activation;
  size_t layers;

  static bool is_integer(size_t input) { return input == kLengthsInput; }
  size_t data_inputs() const { return 3; }
  size_t weight_inputs() const { return layers * weights_per_layer(activation) + 1; }
  static const Floats* arrange(const Floats* weights) { return weights; }
  Packed measure(const Floats* weights) const {
    return ctr::measure(activation, weights, weight_inputs());
  }
  Packed pack(const Floats* weights, Precision, Host& host) const {
    return ctr::pack(activation, weights, weight_inputs(), host);
  }
  MlpScores describe(const Packed& packed, const Tensors& call) const {
    return ctr::describe(packed, call.input(0), call.input<int64_t>(kLengthsInput), call.input(2));
  }
};

struct DenseForm {
  using Packed = PackedDense;
  Activation activation;

  static bool is_integer(size_t) { return false; }
  size_t data_inputs() const { return 2; }
  size_t weight_inputs() const { return 1 + vector_count(activation); }
  static const Floats* arrange(const Floats* weights) { return weights; }
  Packed measure(const Floats* weights) const { return ctr::measure(activation, weights); }
  Packed pack(const Floats* weights, Precision precision, Host& host) const {
    return ctr::pack(activation, precision, weights, host);
  }
  Dense describe(const Packed& packed, const Tensors& call) const {
    return ctr::describe(packed, call.input(0), call.input(1));
  }
};

// Reads all its inputs where they lie. `Integers` are the places of those that are int64.
template <size_t Inputs, size_t... Integers>
struct UnpackedForm {
  struct Packed {};

  static bool is_integer(size_t input) { return ((input == Integers) || ...); }
  size_t data_inputs() const { return Inputs; }
  size_t weight_inputs() const { return 0; }
  Packed pack(const auto&...) const { return {}; }
};

struct NumbersForm : UnpackedForm<8, 4, 6> {
  EmbedNumbers describe(Packed, const Tensors& call) const {
    const NumberWeights weights{call.input(1),          call.input(2), call.input(3),
                                call.input<int64_t>(4), call.input(5), call.input<int64_t>(6),
                                call.input(7)};
    return ctr::describe(weights, call.input(0));
  }
};

struct MeanForm : UnpackedForm<2, kLengthsInput> {
  MeanOfSteps describe(Packed, const Tensors& call) const {
    return ctr::describe(call.input(0), call.input<int64_t>(kLengthsInput));
  }
};

template <bool Summed>
struct PairsForm : UnpackedForm<4, 2, 3> {
  PairProducts<Summed> describe(Packed, const Tensors& call) const {
    return describe_pairs<Summed>(call.input(0), call.input(1), call.input<int64_t>(2),
                                  call.input<int64_t>(3));
  }
};

struct LookupForm : UnpackedForm<3, 0, 1> {
  Lookup describe(Packed, const Tensors& call) const {
    return ctr::describe(table_of(call.input<int64_t>(1), call.input(2)), call.input<int64_t>(0));
  }
};

struct PoolByAgeForm : UnpackedForm<5, 0, 1, 2> {
  PoolByAge describe(Packed, const Tensors& call) const {
    return ctr::describe(table_of(call.input<int64_t>(2), call.input(3)), call.input<int64_t>(0),
                         call.input<int64_t>(kLengthsInput), call.input(4));
  }
};

struct CountsForm : UnpackedForm<5, 0, 1, 2, 3> {
  Counts describe(Packed, const Tensors& call) const {
    return ctr::describe(call.input<int64_t>(0), call.input<int64_t>(kLengthsInput),
                         call.input<int64_t>(2), call.input<int64_t>(3), call.input(4));
  }
};

}  // namespace ctr::ort
