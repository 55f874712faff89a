// What the kernels ask of whoever calls them. They start no thread and allocate nothing.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ctr {

// A contiguous tensor that the caller owns.
template <class T>
struct Array {
  T* data = nullptr;
  const int64_t* shape = nullptr;
  size_t rank = 0;
};
using Floats = Array<const float>;
using Lengths = Array<const int64_t>;

struct Kernels;

// The kernels for the best instruction set that this CPU has, or for the one that the
// environment variable CTR_INFER_ISA names.
const Kernels& default_kernels();
// The kernels of that name. Throws std::invalid_argument if this CPU cannot run them.
const Kernels& kernels_named(const char* name);
// The instruction sets that this CPU can run, best first; null past the last.
const char* instruction_set(int rank);
const char* name_of(const Kernels& kernels);

class Host {
 public:
  using Job = void (*)(void* context, size_t worker);

  virtual const Kernels& kernels() const { return default_kernels(); }
  // The most workers that could run at once.
  virtual int threads() const = 0;
  // Calls job(context, 0) to job(context, workers - 1), on any threads, and waits for them.
  virtual void run(int workers, Job job, void* context) = 0;
  // Uninitialised memory that lasts as long as this host.
  virtual void* allocate(size_t bytes) = 0;

 protected:
  ~Host() = default;
};

}  // namespace ctr
