// Independent fused multiply-adds on registers, as fast as this core can issue them.
#include <cstdint>

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vec = float __attribute__((vector_size(4 * kLanes)));
constexpr int kChains = 12;  // more than latency times throughput on any current core

// Returns how many multiply-adds it did.
int64_t multiply_adds(int64_t rounds, float factor, float* sink) {
  Vec chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = Vec{} + sink[i];
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vec& chain : chains) chain = chain * factor + factor;
  }
  for (int i = 0; i < kChains; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) sink[i] += chains[i][lane];
  }
  return rounds * kChains * kLanes;
}
