// Compiles only if csrc/ort/api.h agrees with onnxruntime's own header.
#include <core/providers/cuda/cuda_resource.h>
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "ort/api.h"

namespace ort = ctr::ort;

// Our name for each of onnxruntime's types.
template <class T>
struct Ours {
  using type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <class T>
using ours = typename Ours<T>::type;
template <class T>
struct Ours<T*> {
  using type = ours<T>*;
};
template <class T>
struct Ours<const T> {
  using type = const ours<T>;
};
template <class Result, class... Parameters>
struct Ours<Result(Parameters...)> {
  using type = ours<Result>(ours<Parameters>...);
};
template <class Result, class... Parameters>
struct Ours<Result(Parameters...) noexcept> : Ours<Result(Parameters...)> {};

#define SAME_TYPE(Theirs, Name) \
  template <>                   \
  struct Ours<Theirs> {         \
    using type = ort::Name;     \
  };
SAME_TYPE(OrtAllocator, Allocator)
SAME_TYPE(OrtApi, Api)
SAME_TYPE(OrtCustomOp, CustomOp)
SAME_TYPE(OrtCustomOpDomain, Domain)
SAME_TYPE(OrtKernelContext, Context)
SAME_TYPE(OrtKernelInfo, KernelInfo)
SAME_TYPE(OrtMemoryInfo, MemoryInfo)
SAME_TYPE(OrtSessionOptions, SessionOptions)
SAME_TYPE(OrtStatus, Status)
SAME_TYPE(OrtValue, Value)

namespace ctr::ort {

#define CHECK_ENTRY(position, Result, name, ...)                     \
  static_assert(offsetof(OrtApi, name) == position * sizeof(void*)); \
  static_assert(std::is_same_v<ours<decltype(OrtApi::name)>, Result (*)(__VA_ARGS__)>);
CTR_ORT_ENTRIES(CHECK_ENTRY)

#define CHECK_FIELD(Struct, name)                                       \
  static_assert(offsetof(Struct, name) == offsetof(Ort##Struct, name)); \
  static_assert(std::is_same_v<decltype(Struct::name), ours<decltype(Ort##Struct::name)>>);
CHECK_FIELD(ApiBase, GetApi)
CHECK_FIELD(CustomOp, version)
CHECK_FIELD(CustomOp, GetName)
CHECK_FIELD(CustomOp, GetExecutionProviderType)
CHECK_FIELD(CustomOp, GetInputType)
CHECK_FIELD(CustomOp, GetInputTypeCount)
CHECK_FIELD(CustomOp, GetOutputType)
CHECK_FIELD(CustomOp, GetOutputTypeCount)
CHECK_FIELD(CustomOp, KernelDestroy)
CHECK_FIELD(CustomOp, GetInputCharacteristic)
CHECK_FIELD(CustomOp, GetOutputCharacteristic)
CHECK_FIELD(CustomOp, GetInputMemoryType)
CHECK_FIELD(CustomOp, CreateKernelV2)
CHECK_FIELD(CustomOp, KernelComputeV2)
CHECK_FIELD(CustomOp, GetStartVersion)
CHECK_FIELD(CustomOp, GetEndVersion)
static_assert(sizeof(CustomOp) == sizeof(OrtCustomOp));

static_assert(kApiVersion == ORT_API_VERSION);
static_assert(kFloat == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
static_assert(kInt64 == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
static_assert(kInvalidArgument == ORT_INVALID_ARGUMENT);
static_assert(kDefaultMemory == OrtMemTypeDefault);
static_assert(kRequired == INPUT_OUTPUT_REQUIRED);
static_assert(kCublasHandle == CudaResource::cublas_handle_t);

}  // namespace ctr::ort
