// The entry points for the operators that only onnxruntime calls. kernels.h has their rules, and
// each is one launch.
//
// The host cannot read the sizes, moduli and places that the CPU refuses if they are wrong. Here
// whatever they would fetch from outside a tensor is NaN.
#pragma once

#include "core/dense.h"
#include "core/fields.h"
#include "cuda/kernels.h"

namespace ctr::cuda {

void forward(const Lookup& call, float* output, Device& device);
void forward(const PoolByAge& call, float* output, Device& device);
void forward(const Counts& call, float* output, Device& device);
void forward(const MeanOfSteps& call, float* output, Device& device);
void forward(const EmbedNumbers& call, float* output, Device& device);

template <bool Summed>
void forward(const PairProducts<Summed>& call, float* output, Device& device);

// Turns `products`, input W', into the layer's output where they lie. `vectors` are the
// activation's.
void activate(const Dense& call, const Floats* vectors, float* products, Device& device);

}  // namespace ctr::cuda
