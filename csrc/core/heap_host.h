// A host for callers that have no pool or allocator of their own: one thread, and the heap.
#pragma once

#include <memory>
#include <vector>

#include "core/host.h"

namespace ctr {

class HeapHost : public Host {
 public:
  HeapHost() = default;
  explicit HeapHost(const Kernels& kernels) : kernels_(&kernels) {}
  virtual ~HeapHost() = default;

  const Kernels& kernels() const override { return kernels_ ? *kernels_ : default_kernels(); }
  int threads() const override { return 1; }
  void run(int workers, Job job, void* context) override {
    for (int worker = 0; worker < workers; ++worker) job(context, worker);
  }
  void* allocate(size_t bytes) override {
    blocks_.push_back(std::unique_ptr<char[]>(new char[bytes]));
    return blocks_.back().get();
  }

 private:
  const Kernels* kernels_ = nullptr;
  std::vector<std::unique_ptr<char[]>> blocks_;
};

}  // namespace ctr
