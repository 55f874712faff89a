// Chooses among the builds of simd/ at run time.
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

#include "core/workers.h"

namespace ctr {

extern const Kernels avx512zen, avx512vnni, avx512, avx2, neon, portable, portable8, portable16;

namespace {

struct Runnable {
  const Kernels* kernels[8] = {};
  int count = 0;

  Runnable() {
#if defined(__x86_64__)
    __builtin_cpu_init();
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                            __builtin_cpu_supports("avx512dq") &&
                            __builtin_cpu_supports("avx512bw");
    if (has_avx512 && __builtin_cpu_supports("avx512vnni")) {
      // Either runs on both makes, but only AMD's cores have adders to spare at this width.
      const bool is_amd = __builtin_cpu_is("amd");
      kernels[count++] = is_amd ? &avx512zen : &avx512vnni;
      kernels[count++] = is_amd ? &avx512vnni : &avx512zen;
    }
    if (has_avx512) kernels[count++] = &avx512;
    if (has_avx2) kernels[count++] = &avx2;
#elif defined(__aarch64__)
    kernels[count++] = &neon;
#endif
    kernels[count++] = &portable;
#ifdef CTR_EVERY_WIDTH
    kernels[count++] = &portable8;
    kernels[count++] = &portable16;
#endif
  }
};

const Runnable& runnable() {
  static const Runnable found;
  return found;
}

}  // namespace

const char* instruction_set(int rank) {
  return rank < runnable().count ? runnable().kernels[rank]->name : nullptr;
}

const char* name_of(const Kernels& kernels) { return kernels.name; }

const Kernels& kernels_named(const char* name) {
  std::string choices;
  for (int rank = 0; instruction_set(rank); ++rank) {
    if (std::strcmp(instruction_set(rank), name) == 0) return *runnable().kernels[rank];
    choices += std::string(rank ? ", " : "") + instruction_set(rank);
  }
  throw std::invalid_argument("this CPU cannot run the instruction set '" + std::string(name) +
                              "'; choose from " + choices);
}

const Kernels& default_kernels() {
  static const char* const asked = std::getenv("CTR_INFER_ISA");
  static const Kernels& chosen = kernels_named(asked && *asked ? asked : instruction_set(0));
  return chosen;
}

int64_t next_task(TaskQueue& queue) { return queue.next(); }

}  // namespace ctr
