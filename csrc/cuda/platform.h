// All that the kernels use of CUDA beyond its keywords, thread indices and __syncthreads.
// tests/cuda/emulator has a header of the same name, with which they run on a CPU.
#pragma once

#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#define CTR_DEVICE __device__ __forceinline__
#define CTR_BOTH __host__ __device__ __forceinline__
#define CTR_PRAGMA(text) _Pragma(#text)
#define CTR_UNROLLED(...) CTR_PRAGMA(unroll __VA_ARGS__)

namespace ctr::cuda {

// Several times what a large GPU holds at once. Beyond it a block takes more than one tile, which
// bounds whatever is allocated for each block.
constexpr int kMostBlocks = 2048;

template <class Job>
void start(void (*kernel)(Job), int blocks, int threads, size_t shared_bytes, void* stream,
           Job job) {
  void* arguments[] = {&job};
  const cudaError_t error =
      cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(blocks), dim3(threads),
                       arguments, shared_bytes, static_cast<cudaStream_t>(stream));
  if (error == cudaSuccess) return;
  throw std::runtime_error(std::string("a CUDA kernel did not start: ") +
                           cudaGetErrorString(error));
}

CTR_DEVICE float* shared_memory() {
  extern __shared__ float4 quads[];
  return reinterpret_cast<float*>(quads);
}

// The value of the lane whose index differs from this one's by `bits`. The whole warp must call.
CTR_DEVICE float exchange(float value, int bits) {
  return __shfl_xor_sync(0xffffffff, value, bits);
}

// From global to shared memory, in the background on sm_80 and newer.
template <class T>
CTR_DEVICE void copy_async(T* to, const T* from) {
  __pipeline_memcpy_async(to, from, sizeof(T));
}
// Waits for this thread's copies. Other threads see them after a barrier.
CTR_DEVICE void await_copies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

// One instruction each, good to two units in the last place.
CTR_DEVICE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
CTR_DEVICE float quick_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace ctr::cuda
