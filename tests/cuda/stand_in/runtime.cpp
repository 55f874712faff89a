// As much of a CUDA runtime as lets onnxruntime's CUDA provider start without a GPU. Its memory is
// the host's and starts as zeros. Whatever is not here, every launch included, succeeds and does
// nothing, so no value that a graph computes on it means anything.
#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace {

// The start of cudaDeviceProp, which is the same in CUDA 12 and 13.
struct Properties {
  char names[288];
  size_t memory, shared_memory;
  int registers, warp;
  size_t pitch;
  int threads, block[3], grid[3];
  size_t constant_memory;
  int major, minor;
  int other_limits[150];
};

template <class T>
int give(T* to, T value) {
  *to = value;
  return 0;
}

int give_handle(void** to) {
  static char next[1 << 20];
  static size_t count;
  return give<void*>(to, next + count++ % sizeof next);
}

}  // namespace

#define GIVES_A_HANDLE(name) \
  int name(void** handle) { return give_handle(handle); }

extern "C" {

int cudaGetDeviceCount(int* count) { return give(count, 1); }
int cudaGetDevice(int* index) { return give(index, 0); }
int cudaDriverGetVersion(int* version) { return give(version, 13000); }
int cudaRuntimeGetVersion(int* version) { return give(version, 13000); }
const char* cudnnGetErrorString() { return "an error of the stand-in"; }
size_t cudnnGetVersion() { return 91000; }

int cudaGetDeviceProperties(Properties* to) {
  *to = {"stand-in",       size_t{1} << 34,         48 << 10, 1 << 16, 32, 1 << 30, 1024,
         {1024, 1024, 64}, {1 << 30, 65535, 65535}, 1 << 16,  9,       0,  {}};
  std::ranges::fill(to->other_limits, 1024);
  return 0;
}
int cudaGetDeviceProperties_v2(Properties* to) { return cudaGetDeviceProperties(to); }
int cudaDeviceGetAttribute(int* value) { return give(value, 1024); }
int cudaMemGetInfo(size_t* free, size_t* total) { return give(free, *total = size_t{1} << 34); }

int cudaMalloc(void** block, size_t bytes) { return give(block, calloc(1, bytes)); }
int cudaMallocHost(void** block, size_t bytes) { return cudaMalloc(block, bytes); }
int cudaHostAlloc(void** block, size_t bytes) { return cudaMalloc(block, bytes); }
int cudaFree(void* block) { return free(block), 0; }
int cudaFreeHost(void* block) { return cudaFree(block); }
int cudaMemcpy(void* to, const void* from, size_t bytes) { return memmove(to, from, bytes), 0; }
int cudaMemcpyAsync(void* to, const void* from, size_t bytes) {
  return cudaMemcpy(to, from, bytes);
}
int cudaMemset(void* to, int value, size_t bytes) { return memset(to, value, bytes), 0; }
int cudaMemsetAsync(void* to, int value, size_t bytes) { return cudaMemset(to, value, bytes); }

int cudnnGetReductionIndicesSize(void*, void*, void*, void*, size_t* bytes) {
  return give<size_t>(bytes, 0);
}
int cudnnGetReductionWorkspaceSize(void*, void*, void*, void*, size_t* bytes) {
  return give<size_t>(bytes, 0);
}

// A convolution asks for engines, finds none, and fails.
int cudnnBackendGetAttribute(void*, int, int, long, long* count) {
  return count ? give(count, 0L) : 0;
}

GIVES_A_HANDLE(cudaStreamCreateWithFlags)
GIVES_A_HANDLE(cudaEventCreate)
GIVES_A_HANDLE(cudaEventCreateWithFlags)
GIVES_A_HANDLE(cublasCreate_v2)
GIVES_A_HANDLE(cublasLtCreate)
GIVES_A_HANDLE(cudnnCreate)

}  // extern "C"
