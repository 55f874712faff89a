#include <cuda_runtime_api.h>

#include "cuda/kernels.h"

namespace ctr::cuda {
namespace {

constexpr int kOldestCapability = 75;

std::string release(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

}  // namespace

std::string obstacle(int index) {
  int driver = 0, count = 0, major = 0, minor = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return "no NVIDIA driver is installed";
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver) {
    return "the NVIDIA driver is for CUDA " + release(driver) +
           ", but ctr-infer was built with CUDA " + release(CUDART_VERSION);
  }
  if (error != cudaSuccess) return cudaGetErrorString(error);
  const std::string gpu = "GPU " + std::to_string(index);
  if (index < 0 || index >= count)
    return "there is no " + gpu + " among the " + std::to_string(count) + " that CUDA finds";
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index);
  if (10 * major + minor >= kOldestCapability) return {};
  return gpu + " has compute capability " + std::to_string(major) + "." + std::to_string(minor) +
         ", and the kernels need 7.5 or newer";
}

}  // namespace ctr::cuda
