// A node under the CUDA provider. It holds no weights: the kernels read the session's own.
#pragma once

#include <type_traits>
#include <vector>

#include "cuda/fields.h"
#include "ort/cublas.h"
#include "ort/session.h"

namespace ctr::ort {

// One run of one node. The provider has made its GPU the current one, as for its own kernels.
class GpuCall final : public Tensors, public cuda::Device {
 public:
  GpuCall(const Api& api, Context* context, Allocator* allocator)
      : Tensors(api, context), allocator_(allocator) {
    check(api, api.KernelContext_GetGPUComputeStream(context, &stream_));
    check(api, api.AllocatorGetInfo(allocator, &memory_));
  }
  GpuCall(const GpuCall&) = delete;
  ~GpuCall() {
    for (void* block : blocks_) {
      if (Status* status = api_.AllocatorFree(allocator_, block)) api_.ReleaseStatus(status);
    }
  }

  void* stream() const override { return stream_; }

  // Unlike AllocatorAlloc, this ties the block to the run's stream. So once it is freed, with our
  // kernels still to run, the arena will not give it to a run on another stream.
  void* allocate(size_t bytes) override {
    blocks_.reserve(blocks_.size() + 1);
    void* block;
    check(api_, api_.KernelContext_GetScratchBuffer(context_, memory_, bytes, &block));
    return blocks_.emplace_back(block);
  }

  // The provider's own, which it has tied to the run's stream.
  void* cublas_handle() const {
    void* handle = nullptr;
    check(api_,
          api_.KernelContext_GetResource(context_, kCudaResourceVersion, kCublasHandle, &handle));
    return handle;
  }

 private:
  Allocator* const allocator_;
  const MemoryInfo* memory_ = nullptr;
  void* stream_ = nullptr;
  std::vector<void*> blocks_;
};

inline void forward(const Dense& layer, const Floats* weights, float* output, GpuCall& call) {
  cublas::multiply(call.cublas_handle(), layer.users * layer.candidates, layer.weights.weight.depth,
                   layer.weights.outputs, layer.input, weights[0].data, output);
  cuda::activate(layer, weights + 1, output, call);
}

// Always computes in float32: the attribute `precision` trades accuracy for speed on a CPU only.
template <class Form>
class GpuKernel {
 public:
  static constexpr const char* kProvider = "CUDAExecutionProvider";

  GpuKernel(const Form& form, const Api& api, const KernelInfo* info) : form_(form), api_(api) {
    check(api, api.KernelInfoGetAllocator(info, kDefaultMemory, &allocator_));
  }
  ~GpuKernel() { api_.ReleaseAllocator(allocator_); }

  Status* compute(Context* context) const {
    return guarded(api_, [&] {
      GpuCall call(api_, context, allocator_);
      using cuda::forward, ort::forward;
      if constexpr (std::is_empty_v<typename Form::Packed>) {
        const auto problem = form_.describe({}, call);
        forward(problem, call.output(problem.output_shape), call);
      } else {
        const auto inputs = call.weights(form_);
        const auto weights = form_.arrange(inputs.data());
        const auto problem = form_.describe(form_.measure(weights), call);
        forward(problem, weights, call.output(problem.output_shape), call);
      }
    });
  }

 private:
  const Form form_;
  const Api& api_;
  Allocator* allocator_ = nullptr;
};

}  // namespace ctr::ort
