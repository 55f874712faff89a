// Sizes, launches, activations and sums: the small things that every kernel uses.
#pragma once

#include "core/checks.h"
#include "core/kernels.h"
#include "cuda/kernels.h"
#include "cuda/platform.h"

namespace ctr::cuda {
namespace {

constexpr int kWarp = 32;

// One axis fits an int with room to pad it or to lay a few side by side. Offsets are 64-bit.
inline int axis(int64_t size) {
  expect(size <= 1 << 26, "on CUDA, no axis, nor users times candidates, may exceed 2^26");
  return static_cast<int>(size);
}

inline int blocks_for(int64_t tasks) { return static_cast<int>(smaller(tasks, kMostBlocks)); }

template <class Job>
void launch(void (*kernel)(Job), int64_t tasks, int threads, int64_t shared_floats, Device& device,
            const Job& job) {
  if (tasks == 0) return;
  start(kernel, blocks_for(tasks), threads, shared_floats * sizeof(float), device.stream(), job);
}

inline float* floats(Device& device, int64_t count) {
  return count ? static_cast<float*>(device.allocate(count * sizeof(float))) : nullptr;
}

// Rounds a count of floats up to whole 16-byte accesses.
CTR_BOTH constexpr int in_quads(int count) { return (count + 3) / 4 * 4; }

CTR_DEVICE float4 quad_at(const float* first) { return *reinterpret_cast<const float4*>(first); }

CTR_DEVICE int thread_index() { return threadIdx.x; }
CTR_DEVICE int lane_index() { return threadIdx.x % kWarp; }
CTR_DEVICE int thread_count() { return blockDim.x; }

struct Histories {
  const int64_t* lengths;
  int steps;

  CTR_DEVICE int length(int64_t user) const {
    const int64_t given = lengths[user];
    return given < 0 ? 0 : given < steps ? static_cast<int>(given) : steps;
  }
};

// sigmoid(x) is squash(kSigmoidScale x), and tanh(x) is 2 squash(kTanhScale x) - 1.
CTR_DEVICE float squash(float exponent) { return quick_reciprocal(1 + quick_exp2(exponent)); }
CTR_DEVICE float sigmoid(float x) { return squash(kSigmoidScale * x); }

// Over each run of kLanes lanes, all of which get the result.
template <int kLanes = kWarp>
CTR_DEVICE float sum_of_lanes(float value) {
  CTR_UNROLLED() for (int bits = 1; bits < kLanes; bits *= 2) value += exchange(value, bits);
  return value;
}

// Over the warp. A NaN is passed by.
CTR_DEVICE float largest_of_lanes(float value) {
  CTR_UNROLLED() for (int bits = 1; bits < kWarp; bits *= 2) {
    value = fmaxf(value, exchange(value, bits));
  }
  return value;
}

// term(i, k) inside rows x width, which must not be empty, and zero outside. There it fetches the
// nearest term and drops it, as a branch would make each load wait for the one before.
template <class Term>
CTR_DEVICE float term_or_zero(Term term, int i, int rows, int k, int width) {
  const float nearest = term(int64_t{i < rows ? i : rows - 1}, k < width ? k : width - 1);
  return i < rows && k < width ? nearest : 0;
}

// sums[row] = the sum of term(row, k) over k < width. Four lanes share a row, so that terms which
// are neighbours in memory are fetched together. The whole block must call.
template <class Term>
CTR_DEVICE void sum_rows(int rows, int width, float* sums, Term term) {
  constexpr int kLanes = 4, kInFlight = 10;
  for (int first = 0; first < rows; first += thread_count() / kLanes) {
    const int row = first + thread_index() / kLanes, lane = thread_index() % kLanes;
    float sum = 0;
    CTR_UNROLLED(1) for (int start = lane; start < width; start += kLanes * kInFlight) {
      CTR_UNROLLED() for (int n = 0; n < kInFlight; ++n) {
        sum += term_or_zero(term, row, rows, start + n * kLanes, width);
      }
    }
    sum = sum_of_lanes<kLanes>(sum);
    if (row < rows && lane == 0) sums[row] = sum;
  }
}

}  // namespace
}  // namespace ctr::cuda
