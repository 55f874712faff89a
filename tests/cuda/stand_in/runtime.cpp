// As much of a CUDA runtime as lets onnxruntime's CUDA provider start without a GPU. Its memory is
// the host's and starts as zeros. It copies, takes our dense layers' products, and captures and
// replays those two. Whatever is not here, every launch included, succeeds and does nothing, so no
// other value that a graph computes on it means anything. It serves one thread.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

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

constexpr int kInvalidValue = 1, kNotWhileCapturing = 900;

struct Dim3 {
  unsigned x, y, z;
};
struct Launch {
  Dim3 grid, block;
  size_t shared_bytes;
  void* stream;
};
using Graph = std::vector<std::function<void()>>;

Graph* capturing;
std::map<void*, void*> stream_of_cublas;  // by handle
std::optional<void*> stream_of_product;   // until the launch that follows it

int enqueue(std::function<void()> work) {
  capturing ? capturing->push_back(work) : work();
  return 0;
}

int unless_capturing() { return capturing ? kNotWhileCapturing : 0; }

}  // namespace

#define GIVES_A_HANDLE(name) \
  int name(void** handle) { return give_handle(handle); }

extern "C" {

int cudaGetDeviceCount(int* count) { return give(count, 1); }
int cudaGetDevice(int* index) { return give(index, 0); }
int cudaDriverGetVersion(int* version) { return give(version, 13000); }
int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cudaRuntimeGetVersion(int* version) { return give(version, 13000); }
const char* cudaGetErrorString() { return "an error of the stand-in"; }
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

int cudaMalloc(void** block, size_t bytes) {
  return capturing ? kNotWhileCapturing : give(block, calloc(1, bytes));
}
int cudaMallocHost(void** block, size_t bytes) { return cudaMalloc(block, bytes); }
int cudaHostAlloc(void** block, size_t bytes) { return cudaMalloc(block, bytes); }
int cudaFree(void* block) { return free(block), 0; }
int cudaFreeHost(void* block) { return cudaFree(block); }
int cudaMemcpyAsync(void* to, const void* from, size_t bytes) {
  return enqueue([=] { memmove(to, from, bytes); });
}
int cudaMemcpy(void* to, const void* from, size_t bytes) {
  return capturing ? kNotWhileCapturing : cudaMemcpyAsync(to, from, bytes);
}
int cudaMemset(void* to, int value, size_t bytes) { return memset(to, value, bytes), 0; }
int cudaMemsetAsync(void* to, int value, size_t bytes) { return cudaMemset(to, value, bytes); }

int cudaStreamSynchronize() { return unless_capturing(); }
int cudaDeviceSynchronize() { return unless_capturing(); }
int cudaStreamBeginCapture() { return give(&capturing, new Graph); }
int cudaStreamIsCapturing(void*, int* status) { return give<int>(status, capturing != nullptr); }
int cudaStreamEndCapture(void*, Graph** graph) { return give(graph, std::exchange(capturing, {})); }
int cudaGraphInstantiate(Graph** runnable, Graph* graph) { return give(runnable, graph); }
int replays;
int cudaGraphLaunch(Graph* graph) {
  ++replays;
  for (const auto& work : *graph) work();
  return 0;
}

int cublasSetStream_v2(void* handle, void* stream) {
  return give(&stream_of_cublas[handle], stream);
}

// C [m, n] = alpha op(A) op(B), each stored by columns. Only pedantic float32 with no beta.
int cublasGemmEx(void* handle, int a_transposed, int b_transposed, int m, int n, int k,
                 const float* alpha, const float* a, int a_type, int lda, const float* b,
                 int b_type, int ldb, const float* beta, float* c, int c_type, int ldc,
                 int arithmetic) {
  if (!stream_of_cublas.contains(handle) || a_type || b_type || c_type || arithmetic != 69 || *beta)
    return kInvalidValue;
  stream_of_product = stream_of_cublas[handle];
  return enqueue([=, factor = *alpha] {
    for (long j = 0; j < n; ++j) {
      for (long i = 0; i < m; ++i) {
        float sum = 0;
        for (long p = 0; p < k; ++p)
          sum += a[a_transposed ? p + i * lda : i + p * lda] *
                 b[b_transposed ? j + p * ldb : p + j * ldb];
        c[i + j * ldc] = factor * sum;
      }
    }
  });
}

// An activation on another stream than its product would not wait for it.
int cudaLaunchKernel(void*, Dim3, Dim3, void**, size_t, void* stream) {
  return std::exchange(stream_of_product, {}).value_or(stream) == stream ? 0 : kInvalidValue;
}
int cudaLaunchKernelExC(const Launch* launch) {
  return cudaLaunchKernel(nullptr, launch->grid, launch->block, nullptr, 0, launch->stream);
}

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
