// The part of onnxruntime's C API that a custom operator needs.
//
// onnxruntime's wheels ship no headers. Its API is a table of functions that only ever grows, so
// an entry's position identifies it. tests/csrc/ort_abi.cpp checks each against the real header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ctr::ort {

constexpr uint32_t kApiVersion = 24;
constexpr int kFloat = 1, kInt64 = 7;  // ONNX element types
constexpr int kInvalidArgument = 2;
constexpr int kDefaultMemory = 0;
constexpr int kRequired = 0;
constexpr int kCudaResourceVersion = 1, kCublasHandle = 10002;

struct Allocator;
struct Context;
struct Domain;
struct KernelInfo;
struct MemoryInfo;
struct SessionOptions;
struct Status;
struct Value;
struct Api;

struct ApiBase {
  const Api* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)();
};

struct CustomOp {
  uint32_t version;
  void* CreateKernel;
  const char* (*GetName)(const CustomOp*);
  const char* (*GetExecutionProviderType)(const CustomOp*);
  int (*GetInputType)(const CustomOp*, size_t);
  size_t (*GetInputTypeCount)(const CustomOp*);
  int (*GetOutputType)(const CustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const CustomOp*);
  void* KernelCompute;
  void (*KernelDestroy)(void* kernel);
  int (*GetInputCharacteristic)(const CustomOp*, size_t);
  int (*GetOutputCharacteristic)(const CustomOp*, size_t);
  int (*GetInputMemoryType)(const CustomOp*, size_t);
  void* variadic[4];
  Status* (*CreateKernelV2)(const CustomOp*, const Api*, const KernelInfo*, void** kernel);
  Status* (*KernelComputeV2)(void* kernel, Context*);
  void* InferOutputShapeFn;
  int (*GetStartVersion)(const CustomOp*);
  int (*GetEndVersion)(const CustomOp*);
  void* aliasing[4];
};

// X(position, result, name, parameters...)
#define CTR_ORT_ENTRIES(X)                                                                        \
  X(0, Status*, CreateStatus, int, const char*)                                                   \
  X(2, const char*, GetErrorMessage, const Status*)                                               \
  X(26, Status*, CreateCustomOpDomain, const char*, Domain**)                                     \
  X(27, Status*, CustomOpDomain_Add, Domain*, const CustomOp*)                                    \
  X(28, Status*, AddCustomOpDomain, SessionOptions*, Domain*)                                     \
  X(51, Status*, GetTensorMutableData, Value*, void**)                                            \
  X(75, Status*, AllocatorAlloc, Allocator*, size_t, void**)                                      \
  X(76, Status*, AllocatorFree, Allocator*, void*)                                                \
  X(77, Status*, AllocatorGetInfo, const Allocator*, const MemoryInfo**)                          \
  X(86, Status*, KernelInfoGetAttribute_int64, const KernelInfo*, const char*, int64_t*)          \
  X(87, Status*, KernelInfoGetAttribute_string, const KernelInfo*, const char*, char*, size_t*)   \
  X(90, Status*, KernelContext_GetInput, const Context*, size_t, const Value**)                   \
  X(91, Status*, KernelContext_GetOutput, Context*, size_t, const int64_t*, size_t, Value**)      \
  X(93, void, ReleaseStatus, Status*)                                                             \
  X(132, void, ReleaseAllocator, Allocator*)                                                      \
  X(193, Status*, KernelContext_GetGPUComputeStream, const Context*, void**)                      \
  X(249, Status*, KernelInfoGetConstantInput_tensor, const KernelInfo*, size_t, int*,             \
    const Value**)                                                                                \
  X(265, Status*, KernelContext_GetResource, const Context*, int, int, void**)                    \
  X(274, Status*, KernelContext_ParallelFor, const Context*, void (*)(void*, size_t), size_t,     \
    size_t, void*)                                                                                \
  X(277, Status*, KernelContext_GetScratchBuffer, const Context*, const MemoryInfo*, size_t,      \
    void**)                                                                                       \
  X(278, Status*, KernelInfoGetAllocator, const KernelInfo*, int, Allocator**)                    \
  X(378, Status*, GetTensorData, const Value*, const void**)                                      \
  X(414, Status*, GetTensorElementTypeAndShapeDataReference, const Value*, int*, const int64_t**, \
    size_t*)

struct Api {
#define CTR_ORT_METHOD(position, Result, name, ...)                                       \
  template <class... Arguments>                                                           \
  Result name(Arguments... arguments) const {                                             \
    return reinterpret_cast<Result (*const*)(__VA_ARGS__)>(this)[position](arguments...); \
  }
  CTR_ORT_ENTRIES(CTR_ORT_METHOD)
#undef CTR_ORT_METHOD
};

}  // namespace ctr::ort
