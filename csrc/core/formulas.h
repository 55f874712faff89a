// What the operators on ids, numbers and dense layers compute, apart from how the work is laid out.
//
// The CPU and CUDA kernels both follow these. They are static for the reason in kernels.h.
#pragma once

#include "core/fields.h"

#ifdef __CUDACC__
#include <math.h>
#define CTR_FORMULA __host__ __device__ __forceinline__ static
#define CTR_MATH(name) ::name
#else
#define CTR_FORMULA __attribute__((always_inline)) static inline
#define CTR_MATH(name) __builtin_##name  // <cmath>'s inline functions are not static
#endif

namespace ctr {

// Within its column of `size` rows.
CTR_FORMULA int64_t row_of(int64_t id, int64_t size) {
  return static_cast<uint64_t>(id) < static_cast<uint64_t>(size) ? id : kUnknownId;
}

// Two unknown ids are not the same, so only these are counted.
CTR_FORMULA bool is_known(int64_t id, int64_t size) { return id >= kFirstId && id < size; }

CTR_FORMULA float count_feature(float count) { return CTR_MATH(logf)(count + 1) / 2; }

CTR_FORMULA auto mean_of(auto sum, int64_t count) {
  return sum / static_cast<float>(count < 1 ? 1 : count);
}

// As in ctr_infer/ops/numbers.py.
constexpr float kLargestStandardised = 1e9f, kLargestCode = 1 << 24;

CTR_FORMULA float signed_log(float x) {
  const float size = CTR_MATH(fabsf)(x);
  const float bounded = size < kLargestStandardised ? size : kLargestStandardised;
  return CTR_MATH(copysignf)(CTR_MATH(logf)(bounded + 1), x);
}

// A number's field, before its code's vector is added, is factor * vector.
struct Quantity {
  float factor;
  const float* vector;
};

CTR_FORMULA Quantity quantity_of(const EmbedNumbers& call, int64_t column, float center,
                                 float scale, float x) {
  const float standard = (x - center) / scale;
  const bool is_given = CTR_MATH(fabsf)(x) <= __FLT_MAX__;
  return {is_given ? signed_log(standard) : 1, call.table + (2 * column + !is_given) * call.width};
}

// The vector of the code that `x` is, or null. Its column has `modulus` slots from `first_slot`.
CTR_FORMULA const float* code_of(const EmbedNumbers& call, int64_t first_slot, int32_t modulus,
                                 float x) {
  if (!(CTR_MATH(fabsf)(x) < kLargestCode)) return nullptr;
  const int32_t remainder = static_cast<int32_t>(x) % modulus;
  const int64_t slot = first_slot + remainder + (remainder < 0 ? modulus : 0);
  const int64_t row = call.slot_rows[slot];
  const bool is_code = call.slot_codes[slot] == x;
  return is_code && row >= 0 && row < call.codes ? call.code_table + row * call.width : nullptr;
}

CTR_FORMULA auto prelu(auto x, auto slope) { return x < 0 ? x * slope : x; }

// `gate` is the sigmoid of the standardised x.
CTR_FORMULA auto dice(const auto& x, const auto& slope, const auto& gate) {
  return x * (slope + (1 - slope) * gate);
}

}  // namespace ctr
