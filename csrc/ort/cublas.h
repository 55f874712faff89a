// A float32 matrix product by the cuBLAS that the CUDA provider has loaded, as we link none.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/checks.h"

namespace ctr::ort::cublas {

// As in cublas_api.h and library_types.h, for CUDA 11 and newer.
constexpr int kAsItIs = 0, kTransposed = 1, kReal32 = 0, kAnyAlgorithm = -1;
// Float32 whatever the handle's math mode, which other threads may be changing to TF32 and back.
constexpr int kPedantic32 = 69;

using GemmEx = int (*)(void* handle, int a_layout, int b_layout, int m, int n, int k,
                       const void* alpha, const void* a, int a_type, int a_stride, const void* b,
                       int b_type, int b_stride, const void* beta, void* c, int c_type,
                       int c_stride, int arithmetic, int algorithm);

// The path of the first loaded library whose file's name starts so, or nothing.
inline std::string loaded(std::string_view name) {
  struct Search {
    std::string_view name;
    const char* found = "";
  } search{name};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* state) {
        Search& search = *static_cast<Search*>(state);
        const std::string_view path = library->dlpi_name;
        if (!path.substr(path.rfind('/') + 1).starts_with(search.name)) return 0;
        search.found = library->dlpi_name;
        return 1;
      },
      &search);
  return search.found;
}

// A process may hold two releases of cuBLAS, say torch's and the provider's, and a handle is good
// only for the one that made it. A search from the provider finds the one that it depends on.
inline GemmEx find_gemm() {
  for (const char* name : {"libonnxruntime_providers_cuda", "libcublas.so"}) {
    const std::string path = loaded(name);
    // Never closed, so that the function outlives any provider.
    void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (void* gemm = library ? dlsym(library, "cublasGemmEx") : nullptr)
      return reinterpret_cast<GemmEx>(gemm);
  }
  throw std::runtime_error("a dense layer on CUDA needs cuBLAS, which the provider has not loaded");
}

// products [rows, outputs] = input [rows, inputs] x the transpose of weight [outputs, inputs], on
// the handle's stream. cuBLAS reads by columns, so it sees each of the three transposed.
inline void multiply(void* handle, int64_t rows, int64_t inputs, int64_t outputs,
                     const float* input, const float* weight, float* products) {
  if (rows == 0) return;
  expect(rows <= INT_MAX && inputs <= INT_MAX && outputs <= INT_MAX,
         "on CUDA, a dense layer's sizes must be below 2^31");
  if (!handle) throw std::runtime_error("the CUDA provider gave a dense layer no cuBLAS handle");
  static const GemmEx gemm = find_gemm();
  const float one = 1, zero = 0;  // the provider leaves its handle reading these from the host
  const int status =
      gemm(handle, kTransposed, kAsItIs, outputs, rows, inputs, &one, weight, kReal32, inputs,
           input, kReal32, inputs, &zero, products, kReal32, outputs, kPedantic32, kAnyAlgorithm);
  if (status) throw std::runtime_error("cuBLAS failed with status " + std::to_string(status));
}

}  // namespace ctr::ort::cublas
