// The operators of the domain ctr_infer. ctr_infer/ops/ gives their signatures.
#include <optional>

#include "core/heap_host.h"
#include "ort/forms.h"
#ifdef CTR_HAS_CUDA
#include "ort/gpu.h"
#endif

namespace ctr::ort {
namespace {

// One node of one session. Nothing in it changes after it is made, so runs may overlap.
template <class Form>
class CpuKernel {
 public:
  static constexpr const char* kProvider = "CPUExecutionProvider";

  CpuKernel(const Form& form, const Api& api, const KernelInfo* info)
      : form_(form), api_(api), precision_(precision_of(info)) {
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
      return guarded(*api, [&] {
        Form form = self(op).form;
        if constexpr (requires { &Form::read_attributes; }) form.read_attributes(*api, info);
        *kernel = new Kernel<Form>(form, *api, info);
      });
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
  static const Operator<Kernel, SearchForm> searches[] = {
      {"DotAgruSearch", {{Cell::kAgru, Attention::kDot}}},
      {"DotAugruSearch", {{Cell::kAugru, Attention::kDot}}},
      {"ScoresAgruSearch", {{Cell::kAgru, Attention::kScores}}},
      {"ScoresAugruSearch", {{Cell::kAugru, Attention::kScores}}},
  };
  static const Operator<Kernel, DenseForm> layers[] = {
      {"DenseRelu", {Activation::kRelu}},           {"DenseSigmoid", {Activation::kSigmoid}},
      {"DensePrelu", {Activation::kPrelu}},         {"DenseDice", {Activation::kDice}},
      {"DenseLayerDice", {Activation::kLayerDice}},
  };
  static const Operator<Kernel, LookupForm> lookup{"Lookup", {}};
  static const Operator<Kernel, PoolByAgeForm> pool_by_age{"PoolByAge", {}};
  static const Operator<Kernel, CountsForm> counts{"Counts", {}};
  static const Operator<Kernel, NumbersForm> numbers{"EmbedNumbers", {}};
  static const Operator<Kernel, MeanForm> mean{"MeanOfSteps", {}};
  static const Operator<Kernel, PairsForm<false>> products{"PairProducts", {}};
  static const Operator<Kernel, PairsForm<true>> dots{"PairDots", {}};
  const auto add = [&](const auto&... ops) {
    (check(api, api.CustomOpDomain_Add(domain, &ops)), ...);
  };
  add(lookup, pool_by_age, counts, numbers, mean, products, dots);
  for (const CustomOp& op : recurrences) add(op);
  for (const CustomOp& op : searches) add(op);
  for (const CustomOp& op : mlps) add(op);
  for (const CustomOp& op : layers) add(op);
}

// A session takes, for each node, the kernel of the first of its providers that has one.
Domain* make_domain(const Api& api) {
  Domain* domain;
  check(api, api.CreateCustomOpDomain("ctr_infer", &domain));
  add_operators<CpuKernel>(api, domain);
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
