// Stands in for csrc/cuda/platform.h, so that a C++ compiler builds the kernels for emulator.h.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "emulator.h"

#define __global__
#define __launch_bounds__(...)
#define __syncthreads() ::ctr::emulator::barrier({__FILE__, __LINE__})
#define CTR_DEVICE inline
#define CTR_BOTH inline
#define CTR_UNROLLED(...)

namespace ctr::cuda {

using emulator::await_copies, emulator::offer_to_warp, emulator::shared_memory;
using emulator::blockDim, emulator::blockIdx, emulator::gridDim, emulator::threadIdx;

// The sanitizer then refuses the misaligned accesses that a GPU would.
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};
struct float2 {
  float x, y;
};
struct uint2 {
  uint32_t x, y;
};

// Few, so that small problems make a block take several tiles, and count as many rows.
constexpr int kMostBlocks = 5, kMultiprocessors = 5;

template <class Job>
void start(void (*kernel)(Job), int blocks, int threads, size_t shared_bytes, void* stream,
           Job job) {
  emulator::launch(blocks, threads, shared_bytes, stream, [&] { kernel(job); });
}

template <class T>
void copy_async(T* to, const T* from) {
  emulator::copy_async(to, from, sizeof(T));
}

inline int __popc(uint32_t bits) { return std::popcount(bits); }
inline uint32_t __float_as_uint(float value) { return std::bit_cast<uint32_t>(value); }
inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }

inline float exchange(float value, int bits) {
  const int other = threadIdx.x % 32 ^ bits;
  return __uint_as_float(offer_to_warp({__float_as_uint(value)})[other][0]);
}

inline uint32_t ballot(bool holds) {
  const emulator::Offer* offers = offer_to_warp({holds});
  uint32_t bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= offers[lane][0] << lane;
  return bits;
}

struct HalfPair {
  _Float16 first, second;
};
inline uint32_t to_halves(float first, float second) {
  return std::bit_cast<uint32_t>(HalfPair{_Float16(first), _Float16(second)});
}
inline float2 from_halves(uint32_t word) {
  // A table, since a CPU may have to convert in software.
  static const std::vector<float> kValues = [] {
    std::vector<float> values;
    for (int bits = 0; bits < 1 << 16; ++bits)
      values.push_back(std::bit_cast<_Float16>(uint16_t(bits)));
    return values;
  }();
  return {kValues[word & 0xffff], kValues[word >> 16]};
}

// Rounds toward zero, as tensor cores do.
inline void multiply_halves(float (&sums)[4], uint2 left, uint32_t right) {
  const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
  const emulator::Offer* offers = offer_to_warp({left.x, left.y, right});
  for (int n = 0; n < 4; ++n) {
    double sum = sums[n];
    for (int j = 0; j < 4; ++j) {
      const float2 a = from_halves(offers[4 * row + j][n / 2]);
      const float2 b = from_halves(offers[4 * (column + n % 2) + j][2]);
      sum += double{a.x} * b.x + double{a.y} * b.y;
    }
    sums[n] = sum;
    if (std::fabs(sums[n]) > std::fabs(sum)) sums[n] = std::nextafter(sums[n], 0.0f);
  }
}
inline void multiply_halves(float (&sums)[4], uint4 left, uint2 right) {
  multiply_halves(sums, uint2{left.x, left.y}, right.x);
  multiply_halves(sums, uint2{left.z, left.w}, right.y);
}

inline float quick_exp2(float x) { return std::exp2(x); }
inline float quick_reciprocal(float x) { return 1 / x; }

}  // namespace ctr::cuda
