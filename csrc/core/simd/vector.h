// One register of floats, and the few operations on it that differ between instruction sets.
//
// Everything in this folder sits in an unnamed namespace and uses nothing from the standard
// library's templates, so each build of it exports one symbol: its table of kernels.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "core/kernels.h"

// Forced inlining would multiply the code that a sanitizer has to instrument.
#ifdef __OPTIMIZE__
#define CTR_INLINE __attribute__((always_inline))
#else
#define CTR_INLINE
#endif
#define CTR_UNROLL _Pragma("GCC unroll 16")

namespace ctr {
namespace {

constexpr int64_t kLanes = CTR_LANES;
#if defined(CTR_AVX512) || defined(CTR_NEON) || CTR_LANES == 16
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

using Vec = float __attribute__((vector_size(4 * kLanes)));
using Words = int32_t __attribute__((vector_size(4 * kLanes)));
using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));
using LooseVec = float __attribute__((vector_size(4 * kLanes), aligned(4)));
using LooseWords = int32_t __attribute__((vector_size(4 * kLanes), aligned(4)));

CTR_INLINE inline Vec load(const float* from) { return *reinterpret_cast<const LooseVec*>(from); }
CTR_INLINE inline Words load(const int32_t* from) {
  return *reinterpret_cast<const LooseWords*>(from);
}
CTR_INLINE inline void store(float* to, Vec value) { *reinterpret_cast<LooseVec*>(to) = value; }
CTR_INLINE inline void store(int32_t* to, Words value) {
  *reinterpret_cast<LooseWords*>(to) = value;
}
CTR_INLINE inline Vec splat(float value) { return value - Vec{}; }
CTR_INLINE inline Words splat(int32_t value) { return value - Words{}; }

CTR_INLINE inline Words lane_numbers() {
  constexpr int32_t kIndex[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kIndex);
}

// All ones in the first `count` lanes.
CTR_INLINE inline Words first_lanes(int64_t count) {
  return lane_numbers() < static_cast<int32_t>(count);
}

// Four floats, again and again.
CTR_INLINE inline Vec repeat_four(const float* from) {
#ifdef CTR_AVX512
  return _mm512_maskz_broadcast_f32x4(0xffff, _mm_loadu_ps(from));
#else
  Vec result{};
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = from[lane % 4];
  return result;
#endif
}

// Each lane taken from the lane `from`, modulo their number.
CTR_INLINE inline Vec shuffled(Vec value, Words from) {
#ifdef CTR_AVX512
  return _mm512_maskz_permutexvar_ps(0xffff, (__m512i)from, value);
#elif defined(CTR_AVX2)
  return _mm256_permutevar8x32_ps(value, (__m256i)from);
#else
  Vec result{};
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = value[from[lane] % kLanes];
  return result;
#endif
}

// a0 b0 a1 b1 ... from the first halves of the two, or from the second.
CTR_INLINE inline Vec interleaved(Vec a, Vec b, bool second) {
#ifdef CTR_AVX512
  const Words lane = lane_numbers();
  return _mm512_permutex2var_ps(a, (__m512i)((lane >> 1) + ((lane & 1) << 4) + 8 * second), b);
#elif defined(CTR_AVX2)
  const Vec low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
  return second ? _mm256_permute2f128_ps(low, high, 0x31) : _mm256_permute2f128_ps(low, high, 0x20);
#elif defined(CTR_NEON)
  return second ? vzip2q_f32(a, b) : vzip1q_f32(a, b);
#else
  Vec result{};
  CTR_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
    const int64_t from = lane / 2 + second * kLanes / 2;
    result[lane] = lane % 2 ? b[from] : a[from];
  }
  return result;
#endif
}

// Reads only the first `count` floats, and gives zero for the rest.
CTR_INLINE inline Vec load_first(const float* from, int64_t count) {
  if (count >= kLanes) return load(from);
#ifdef CTR_AVX512
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
#elif defined(CTR_AVX2)
  return _mm256_maskload_ps(from, (__m256i)first_lanes(count));
#else
  Vec result{};
  for (int lane = 0; lane < count; ++lane) result[lane] = from[lane];
  return result;
#endif
}

// Changes only the first `count` floats, though a whole vector must be addressable.
CTR_INLINE inline void store_first(float* to, Vec value, int64_t count) {
  if (count >= kLanes) return store(to, value);
#ifdef CTR_AVX512
  _mm512_mask_storeu_ps(to, (1u << count) - 1, value);
#else
  store(to, first_lanes(count) ? value : load(to));
#endif
}

// Touches nothing past the first `count` floats, which may be another thread's.
CTR_INLINE inline void store_only(float* to, Vec value, int64_t count) {
#ifdef CTR_AVX512
  store_first(to, value, count);
#else
  count >= kLanes ? store(to, value) : void(__builtin_memcpy(to, &value, count * sizeof(float)));
#endif
}

CTR_INLINE inline float sum_of_lanes(Vec value) {
#if defined(CTR_AVX512) || defined(CTR_AVX2)
  CTR_UNROLL for (int32_t half = kLanes / 2; half > 0; half /= 2) value +=
      shuffled(value, lane_numbers() ^ half);
  return value[0];
#else
  float lanes[kLanes];
  store(lanes, value);
  CTR_UNROLL for (int half = kLanes / 2; half > 0; half /= 2) {
    CTR_UNROLL for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
#endif
}

CTR_INLINE inline Vec square_root(Vec x) {
#ifdef CTR_AVX512
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(CTR_AVX2)
  return _mm256_sqrt_ps(x);
#elif defined(CTR_NEON)
  return vsqrtq_f32(x);
#else
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
#endif
}

// These keep a NaN in `x`.
#if defined(CTR_AVX512)
CTR_INLINE inline Vec at_most(Vec x, Vec bound) { return _mm512_maskz_min_ps(0xffff, bound, x); }
CTR_INLINE inline Vec at_least(Vec x, Vec bound) { return _mm512_maskz_max_ps(0xffff, bound, x); }
#elif defined(CTR_AVX2)
CTR_INLINE inline Vec at_most(Vec x, Vec bound) { return _mm256_min_ps(bound, x); }
CTR_INLINE inline Vec at_least(Vec x, Vec bound) { return _mm256_max_ps(bound, x); }
#elif defined(CTR_NEON)
CTR_INLINE inline Vec at_most(Vec x, Vec bound) { return vminq_f32(bound, x); }
CTR_INLINE inline Vec at_least(Vec x, Vec bound) { return vmaxq_f32(bound, x); }
#else
CTR_INLINE inline Vec at_most(Vec x, Vec bound) { return bound < x ? bound : x; }
CTR_INLINE inline Vec at_least(Vec x, Vec bound) { return bound > x ? bound : x; }
#endif

// Adding this leaves a float's nearest integer in the low bits of the sum.
constexpr float kRounder = 0x1.8p23f;

// 2^x is times_whole_power(2^fraction(x), x), where fraction(x) lies in [-1/2, 1/2].
#ifdef CTR_AVX512
CTR_INLINE inline Vec within_exponent_range(Vec x) { return x; }
CTR_INLINE inline Vec fraction(Vec x) {
  return _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
CTR_INLINE inline Vec times_whole_power(Vec value, Vec x) {
  return _mm512_maskz_scalef_ps(0xffff, value, x - fraction(x));
}
#else
// At -127 the whole power's bits are those of zero, and at 120 the product is still finite.
CTR_INLINE inline Vec within_exponent_range(Vec x) {
  return at_least(at_most(x, splat(120.0f)), splat(-127.0f));
}
constexpr float kBiasedRounder = kRounder + 127;  // adds the exponent's bias too
CTR_INLINE inline Vec fraction(Vec x) { return x - ((x + kBiasedRounder) - kBiasedRounder); }
CTR_INLINE inline Vec times_whole_power(Vec value, Vec x) {
  return value * (Vec)((Bits)(x + kBiasedRounder) << 23);
}
#endif

CTR_INLINE inline Vec multiply_add(Vec a, Vec b, Vec sum) { return a * b + sum; }

// Each word holds two 16-bit numbers, and the sum gains both products.
CTR_INLINE inline Words multiply_add(Words a, Words b, Words sum) {
#if defined(CTR_VNNI)
  // The intrinsic makes GCC 12 copy every accumulator on every step.
  asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#elif defined(CTR_AVX512)
  return sum + (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(CTR_AVX2)
  return sum + (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(CTR_NEON)
  const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
  return sum + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#else
  const auto low = [](Words x) { return (Words)((Bits)x << 16) >> 16; };
  return sum + low(a) * low(b) + (a >> 16) * (b >> 16);
#endif
}

// Two states in [-1, 1] as the halves of a word.
CTR_INLINE inline Words to_fixed_point(Vec low, Vec high) {
  const Bits a = (Bits)(low * kFixedPointOne + kRounder),
             b = (Bits)(high * kFixedPointOne + kRounder);
  return (Words)((a & 0xffff) | b << 16);
}

// Rounds each lane to 16 bits, and writes them side by side.
CTR_INLINE inline void store_halves(int32_t* to, Vec values) {
  using Halves = int16_t __attribute__((vector_size(2 * kLanes), aligned(4), may_alias));
  *reinterpret_cast<Halves*>(to) = __builtin_convertvector((Words)(values + kRounder), Halves);
}

// Vanishing attention weights and gradients would otherwise take the slow path of many x86 cores.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  const unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace
}  // namespace ctr
