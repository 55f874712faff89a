// All that the kernels use of CUDA beyond its keywords, thread indices and __syncthreads.
// tests/cuda/emulator has a header of the same name, with which they run on a CPU.
#pragma once

#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>

#include <cstdint>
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
// About as many as a large GPU has.
constexpr int kMultiprocessors = 128;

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

// A bit for each lane, set where it passed true. The whole warp must call.
CTR_DEVICE uint32_t ballot(bool holds) { return __ballot_sync(0xffffffff, holds); }

// Two float16 values in a word, the first in its low bits.
CTR_DEVICE uint32_t to_halves(float first, float second) {
  const __half2 pair = __floats2half2_rn(first, second);
  return reinterpret_cast<const uint32_t&>(pair);
}
CTR_DEVICE float2 from_halves(uint32_t word) {
  return __half22float2(reinterpret_cast<const __half2&>(word));
}

// On tensor cores, sums [16, 8] += left [16, 8] x right [8, 8]', by the whole warp. Lane 4 i + j
// has columns 2 j and 2 j + 1: of rows i and i + 8 in `sums` and `left`, and of row i in `right`.
CTR_DEVICE void multiply_halves(float (&sums)[4], uint2 left, uint32_t right) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.x), "r"(left.y), "r"(right));
}
// Two such products, which from sm_80 on are one instruction.
CTR_DEVICE void multiply_halves(float (&sums)[4], uint4 left, uint2 right) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
#else
  multiply_halves(sums, uint2{left.x, left.y}, right.x);
  multiply_halves(sums, uint2{left.z, left.w}, right.y);
#endif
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
