// The operators of the domain ctr_infer. docs/operators.md gives their signatures.
#include <optional>
#include <type_traits>

#include "core/attention_mlp.h"
#include "core/dense.h"
#include "core/fields.h"
#include "core/heap_host.h"
#include "core/recurrence.h"
#include "ort/gpu.h"
#include "ort/session.h"

namespace ctr::ort {
namespace {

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
struct SearchForm : RecurrenceForm {};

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

template <class Form>
Form for_node(Form form, const Api& api, const KernelInfo* info) {
  if constexpr (std::is_same_v<Form, SearchForm>) {
    check(api, api.KernelInfoGetAttribute_int64(info, "search", &form.search));
    if (form.search < 1) throw std::invalid_argument("the attribute search must be 1 or more");
  }
  return form;
}

// One node of one session. Nothing in it changes after it is made, so runs may overlap.
template <class Form>
class CpuKernel {
 public:
  static constexpr const char* kProvider = "CPUExecutionProvider";

  CpuKernel(const Form& form, const Api& api, const KernelInfo* info)
      : form_(for_node(form, api, info)), api_(api), precision_(precision_of(info)) {
    Floats weights[kMostWeights];
    int constant = 1;
    for (size_t i = 0; constant && i < form.weight_inputs(); ++i) {
      const Value* value;
      check(api,
            api.KernelInfoGetConstantInput_tensor(info, form.data_inputs() + i, &constant, &value));
      if (constant) weights[i] = view<float>(api, value);
    }
    if (constant) packed_ = form.pack(weights, precision_, storage_);
    check(api, api.KernelInfoGetAllocator(info, kDefaultMemory, &allocator_));
  }
  ~CpuKernel() { api_.ReleaseAllocator(allocator_); }

  Status* compute(Context* context) const {
    return guarded(api_, [&] {
      Call call(api_, context, allocator_);
      const auto problem = form_.describe(packed_ ? *packed_ : pack_for(call), call);
      forward(problem, call.output(problem.output_shape), call);
    });
  }

 private:
  Precision precision_of(const KernelInfo* info) const {
    char name[64];
    size_t size = sizeof name;
    Status* absent = api_.KernelInfoGetAttribute_string(info, "precision", name, &size);
    if (absent) api_.ReleaseStatus(absent);
    return absent ? Precision::kFloat32 : precision_named(name);
  }

  // Weights that the graph computes, or that a caller may override, are packed on every run.
  typename Form::Packed pack_for(Call& call) const {
    return form_.pack(call.weights(form_).data(), precision_, call);
  }

  const Form form_;
  const Api& api_;
  const Precision precision_;
  HeapHost storage_;
  std::optional<typename Form::Packed> packed_;
  Allocator* allocator_ = nullptr;
};

template <template <class> class Kernel, class Form>
struct Operator : CustomOp {
  const char* name;
  Form form;

  Operator(const char* name, Form form) : CustomOp{}, name(name), form(form) {
    version = kApiVersion;
    GetName = [](const CustomOp* op) { return self(op).name; };
    GetExecutionProviderType = [](const CustomOp*) { return Kernel<Form>::kProvider; };
    GetInputTypeCount = [](const CustomOp* op) {
      return self(op).form.data_inputs() + self(op).form.weight_inputs();
    };
    GetInputType = [](const CustomOp*, size_t i) { return Form::is_integer(i) ? kInt64 : kFloat; };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](const CustomOp*, size_t) { return kRequired; };
    GetInputMemoryType = [](const CustomOp*, size_t) { return kDefaultMemory; };
    GetOutputTypeCount = [](const CustomOp*) { return size_t{1}; };
    GetOutputType = [](const CustomOp*, size_t) { return kFloat; };
    GetStartVersion = GetEndVersion = [](const CustomOp*) { return 1; };
    CreateKernelV2 = [](const CustomOp* op, const Api* api, const KernelInfo* info, void** kernel) {
      return guarded(*api, [&] { *kernel = new Kernel<Form>(self(op).form, *api, info); });
    };
    KernelComputeV2 = [](void* kernel, Context* context) {
      return static_cast<Kernel<Form>*>(kernel)->compute(context);
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Kernel<Form>*>(kernel); };
  }

  static const Operator& self(const CustomOp* op) { return *static_cast<const Operator*>(op); }
};

template <template <class> class Kernel>
void add_operators(const Api& api, Domain* domain) {
  static const Operator<Kernel, RecurrenceForm> recurrences[] = {
      {"Gru", {Cell::kGru, Attention::kNone}},
      {"DotAigru", {Cell::kAigru, Attention::kDot}},
      {"DotAgru", {Cell::kAgru, Attention::kDot}},
      {"DotAugru", {Cell::kAugru, Attention::kDot}},
      {"DotAugruAuthors", {Cell::kAugruAuthors, Attention::kDot}},
      {"ScoresAigru", {Cell::kAigru, Attention::kScores}},
      {"ScoresAgru", {Cell::kAgru, Attention::kScores}},
      {"ScoresAugru", {Cell::kAugru, Attention::kScores}},
      {"ScoresAugruAuthors", {Cell::kAugruAuthors, Attention::kScores}},
  };
  static const Operator<Kernel, MlpForm> mlps[] = {
      {"SigmoidAttention", {Activation::kSigmoid, 2}},
      {"PreluAttention", {Activation::kPrelu, 1}},
      {"DeepPreluAttention", {Activation::kPrelu, 2}},
      {"DiceAttention", {Activation::kDice, 1}},
      {"DeepDiceAttention", {Activation::kDice, 2}},
      {"LayerDiceAttention", {Activation::kLayerDice, 1}},
      {"DeepLayerDiceAttention", {Activation::kLayerDice, 2}},
  };
  for (const CustomOp& op : recurrences) check(api, api.CustomOpDomain_Add(domain, &op));
  for (const CustomOp& op : mlps) check(api, api.CustomOpDomain_Add(domain, &op));
}

[[maybe_unused]] void add_cpu_only_operators(const Api& api, Domain* domain) {
  static const Operator<CpuKernel, SearchForm> searches[] = {
      {"DotAgruSearch", {{Cell::kAgru, Attention::kDot}}},
      {"DotAugruSearch", {{Cell::kAugru, Attention::kDot}}},
      {"ScoresAgruSearch", {{Cell::kAgru, Attention::kScores}}},
      {"ScoresAugruSearch", {{Cell::kAugru, Attention::kScores}}},
  };
  static const Operator<CpuKernel, DenseForm> layers[] = {
      {"DenseRelu", {Activation::kRelu}},           {"DenseSigmoid", {Activation::kSigmoid}},
      {"DensePrelu", {Activation::kPrelu}},         {"DenseDice", {Activation::kDice}},
      {"DenseLayerDice", {Activation::kLayerDice}},
  };
  static const Operator<CpuKernel, LookupForm> lookup{"Lookup", {}};
  static const Operator<CpuKernel, PoolByAgeForm> pool_by_age{"PoolByAge", {}};
  static const Operator<CpuKernel, CountsForm> counts{"Counts", {}};
  static const Operator<CpuKernel, NumbersForm> numbers{"EmbedNumbers", {}};
  static const Operator<CpuKernel, MeanForm> mean{"MeanOfSteps", {}};
  static const Operator<CpuKernel, PairsForm<false>> products{"PairProducts", {}};
  static const Operator<CpuKernel, PairsForm<true>> dots{"PairDots", {}};
  const CustomOp* const unpacked[] = {&lookup, &pool_by_age, &counts, &numbers,
                                      &mean,   &products,    &dots};
  for (const CustomOp* op : unpacked) check(api, api.CustomOpDomain_Add(domain, op));
  for (const CustomOp& op : searches) check(api, api.CustomOpDomain_Add(domain, &op));
  for (const CustomOp& op : layers) check(api, api.CustomOpDomain_Add(domain, &op));
}

// A session takes, for each node, the kernel of the first of its providers that has one.
Domain* make_domain(const Api& api) {
  Domain* domain;
  check(api, api.CreateCustomOpDomain("ctr_infer", &domain));
  add_operators<CpuKernel>(api, domain);
#ifndef CTR_FOR_CUDA
  // Their kernels would pull a CUDA session's tensors off the GPU, where their bodies can run.
  add_cpu_only_operators(api, domain);
#endif
#ifdef CTR_HAS_CUDA
  add_operators<GpuKernel>(api, domain);
#endif
  return domain;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) Status* RegisterCustomOps(SessionOptions* options,
                                                                            const ApiBase* base) {
  const Api* api = base->GetApi(kApiVersion);
  if (!api) {
    return base->GetApi(1)->CreateStatus(kInvalidArgument,
                                         "ctr-infer's operators need onnxruntime 1.24 or newer");
  }
  return guarded(*api, [&] {
    default_kernels();  // so that a wrong CTR_INFER_ISA fails here, not in the first request
    // One domain serves every session for the life of the process, which the library stays
    // loaded for. Releasing it at exit would race with onnxruntime's own teardown.
    static Domain* const domain = make_domain(*api);
    check(*api, api->AddCustomOpDomain(options, domain));
  });
}

}  // namespace ctr::ort
