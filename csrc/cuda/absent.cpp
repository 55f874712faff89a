// All that a build without nvcc has of this folder.
#include "cuda/kernels.h"

namespace ctr::cuda {

std::string obstacle(int) {
  return "ctr-infer was built without CUDA; install it again with nvcc 12 or newer on the PATH";
}

}  // namespace ctr::cuda
