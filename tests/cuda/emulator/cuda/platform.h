// Stands in for csrc/cuda/platform.h, so that a C++ compiler builds the kernels for emulator.h.
#pragma once

#include <cmath>
#include <cstdint>

#include "emulator.h"

#define __global__
#define __launch_bounds__(...)
#define __syncthreads() ::ctr::emulator::barrier({__FILE__, __LINE__})
#define CTR_DEVICE inline
#define CTR_BOTH inline
#define CTR_UNROLLED(...)

namespace ctr::cuda {

using emulator::await_copies, emulator::exchange, emulator::shared_memory;
using emulator::blockDim, emulator::blockIdx, emulator::gridDim, emulator::threadIdx;

// The sanitizer then refuses the misaligned accesses that a GPU would.
struct alignas(16) float4 {
  float x, y, z, w;
};

// Few, so that small problems make a block take several tiles.
constexpr int kMostBlocks = 5;

template <class Job>
void start(void (*kernel)(Job), int blocks, int threads, size_t shared_bytes, void* stream,
           Job job) {
  emulator::launch(blocks, threads, shared_bytes, stream, [&] { kernel(job); });
}

template <class T>
void copy_async(T* to, const T* from) {
  emulator::copy_async(to, from, sizeof(T));
}

inline float quick_exp2(float x) { return std::exp2(x); }
inline float quick_reciprocal(float x) { return 1 / x; }

}  // namespace ctr::cuda
