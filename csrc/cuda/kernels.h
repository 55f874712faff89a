// The entry points of core/, for tensors in a GPU's memory. This header needs no CUDA toolkit.
//
// Each puts a few launches on the caller's stream and returns. None reads the device's memory or
// waits, so all can be captured in a CUDA graph. Weights are read as they are: describe a call
// with `measure`, not `pack`. A launch that fails throws std::runtime_error.
#pragma once

#include <string>

#include "core/attention_mlp.h"
#include "core/recurrence.h"

namespace ctr::cuda {

// What the kernels ask of whoever calls them, who has also made the tensors' GPU the current one.
class Device {
 public:
  // A cudaStream_t.
  virtual void* stream() const = 0;
  // Uninitialised and aligned to 16 bytes. It may be released as soon as the entry point returns,
  // to an allocator that reuses memory in the order of the stream.
  virtual void* allocate(size_t bytes) = 0;

 protected:
  ~Device() = default;
};

// Why the kernels cannot run on GPU number `index`; empty if they can. Needs no driver.
std::string obstacle(int index);

void forward(const Recurrence& call, const CellWeights& weights, float* output, Device& device);

// Repeats the forward pass, so nothing need be saved from it. Sums are taken in a fixed order.
void backward(const Recurrence& call, const CellWeights& weights, Floats output_gradient,
              const Gradients& gradients, Device& device);

void forward(const MlpScores& call, const Floats* weights, float* output, Device& device);

}  // namespace ctr::cuda
