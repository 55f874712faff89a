// One call of an operator: torch's tensors, threads, streams and memory, as the kernels take them.
#pragma once

#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <deque>

#include "core/heap_host.h"
#include "cuda/kernels.h"

namespace ctr::binding {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

// Contiguous views of the arguments, which must all be on the device of the first.
class Arguments {
 public:
  explicit Arguments(const Tensor& first) : first_(first) {}

  Floats floats(const Tensor& tensor) {
    STD_TORCH_CHECK(tensor.scalar_type() == ScalarType::Float, "expected a float32 tensor");
    return view<float>(tensor);
  }

  Lengths lengths(const Tensor& tensor) {
    STD_TORCH_CHECK(tensor.scalar_type() == ScalarType::Long, "lengths must be int64");
    return view<int64_t>(tensor);
  }

 protected:
  const Tensor first_;
  std::deque<Tensor> kept_;

 private:
  template <class T>
  Array<const T> view(const Tensor& tensor) {
    STD_TORCH_CHECK(tensor.device() == first_.device(),
                    "all tensors, lengths included, must be on the same device");
    // Asking first saves a trip through the dispatcher, which is felt beside a GPU's kernels.
    const Tensor& kept =
        kept_.emplace_back(tensor.is_contiguous() ? tensor : torch::stable::contiguous(tensor));
    return {static_cast<const T*>(kept.const_data_ptr()), kept.sizes().data(),
            static_cast<size_t>(kept.dim())};
  }
};

// Weights are packed afresh in each call, since an optimiser changes them in place between calls.
class CpuCall final : public Arguments, HeapHost {
 public:
  using Arguments::Arguments;

  PackedCell prepare(Cell cell, const CellWeights& weights) {
    return pack(cell, Precision::kFloat32, weights, *this);
  }
  PackedMlp prepare(Activation activation, const Floats* weights, size_t count) {
    return pack(activation, weights, count, *this);
  }
  void forward(const auto& problem, const auto&, float* output) {
    ctr::forward(problem, output, *this);
  }
  void backward(const auto&... arguments) { ctr::backward(arguments..., *this); }

 private:
  int threads() const override { return torch::stable::get_num_threads(); }

  void run(int workers, Job job, void* context) override {
    torch::stable::parallel_for(0, workers, 1, [&](int64_t begin, int64_t end) {
      for (int64_t worker = begin; worker < end; ++worker) job(context, worker);
    });
  }
};

#ifdef USE_CUDA
class GpuCall final : public Arguments, cuda::Device {
 public:
  explicit GpuCall(const Tensor& first) : Arguments(first), guard_(gpu_of(first)) {
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(gpu_of(first), &stream_));
  }

  auto prepare(const auto&... arguments) { return measure(arguments...); }
  void forward(const auto&... arguments) { cuda::forward(arguments..., *this); }
  void backward(const auto&... arguments) { cuda::backward(arguments..., *this); }

 private:
  // The dispatcher comes here if any argument is on a GPU.
  static int32_t gpu_of(const Tensor& tensor) {
    STD_TORCH_CHECK(tensor.is_cuda(), "all tensors, lengths included, must be on the same device");
    return tensor.get_device_index();
  }

  void* stream() const override { return stream_; }

  // The caching allocator reuses a block only on the stream that it was made on, and takes it from
  // a CUDA graph's own pool during capture.
  void* allocate(size_t bytes) override {
    const int64_t size[] = {static_cast<int64_t>(bytes)};
    const Tensor block = torch::stable::new_empty(first_, size, ScalarType::Byte);
    return kept_.emplace_back(block).mutable_data_ptr();
  }

  const torch::stable::accelerator::DeviceGuard guard_;
  void* stream_ = nullptr;
};
#endif

}  // namespace ctr::binding
