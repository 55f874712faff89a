// onnxruntime's tensors, errors, threads and memory, in the forms that the kernels use.
#pragma once

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>
#include <thread>

#include "core/host.h"
#include "ort/api.h"

namespace ctr::ort {

inline void check(const Api& api, Status* status) {
  if (!status) return;
  const std::string message = api.GetErrorMessage(status);
  api.ReleaseStatus(status);
  throw std::runtime_error(message);
}

// No exception may cross the C API.
template <class Body>
Status* guarded(const Api& api, Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return api.CreateStatus(kInvalidArgument, error.what());
  }
}

// onnxruntime has already checked the element type against the operator's signature.
template <class T>
Array<const T> view(const Api& api, const Value* value) {
  Array<const T> array;
  const void* data;
  int type;
  check(api,
        api.GetTensorElementTypeAndShapeDataReference(value, &type, &array.shape, &array.rank));
  check(api, api.GetTensorData(value, &data));
  array.data = static_cast<const T*>(data);
  return array;
}

constexpr size_t kMostWeights = 11;

// The inputs and output of one run of one node, wherever its provider keeps them.
class Tensors {
 public:
  Tensors(const Api& api, Context* context) : api_(api), context_(context) {}

  template <class T = float>
  Array<const T> input(size_t index) const {
    const Value* value;
    check(api_, api_.KernelContext_GetInput(context_, index, &value));
    return view<T>(api_, value);
  }

  template <size_t Rank>
  float* output(const int64_t (&shape)[Rank]) const {
    Value* value;
    void* data;
    check(api_, api_.KernelContext_GetOutput(context_, 0, shape, Rank, &value));
    check(api_, api_.GetTensorMutableData(value, &data));
    return static_cast<float*>(data);
  }

  template <class Form>
  std::array<Floats, kMostWeights> weights(const Form& form) const {
    std::array<Floats, kMostWeights> views;
    for (size_t i = 0; i < form.weight_inputs(); ++i) views[i] = input(form.data_inputs() + i);
    return views;
  }

 protected:
  const Api& api_;
  Context* const context_;
};

// One run of one node on the CPU.
class Call final : public Tensors, public Host {
 public:
  Call(const Api& api, Context* context, Allocator* allocator)
      : Tensors(api, context), allocator_(allocator) {}
  Call(const Call&) = delete;
  ~Call() {
    while (last_) {
      void* block = last_;
      last_ = *static_cast<void**>(block);
      if (Status* status = api_.AllocatorFree(allocator_, block)) api_.ReleaseStatus(status);
    }
  }

  // The API does not tell the size of the session's pool. Workers take tasks from one queue, so
  // those beyond it find none left, and never touch their workspace.
  int threads() const override {
    static const int cores = std::max(1u, std::thread::hardware_concurrency());
    return cores;
  }

  void run(int workers, Job job, void* context) override {
    check(api_, api_.KernelContext_ParallelFor(context_, job, workers, 0, context));
  }

  // From the session's arena. Each block starts with a pointer to the one before.
  void* allocate(size_t bytes) override {
    void* block;
    check(api_, api_.AllocatorAlloc(allocator_, bytes + sizeof(void*), &block));
    *static_cast<void**>(block) = last_;
    last_ = block;
    return static_cast<void**>(block) + 1;
  }

 private:
  Allocator* const allocator_;
  void* last_ = nullptr;
};

}  // namespace ctr::ort
