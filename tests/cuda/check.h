// One comparison that emulated_test.cpp makes in each order of threads, and how it calls a kernel.
#pragma once

#include <functional>

#include "cuda/fields.h"
#include "emulator.h"
#include "reference.h"

namespace ctr::test {

// Memory full of NaN, so that reading what was never written shows.
class TestDevice final : public cuda::Device {
 public:
  TestDevice() { emulator::expected_stream = this; }

  void* stream() const override { return const_cast<TestDevice*>(this); }
  void* allocate(size_t bytes) override { return blocks_.emplace_back(bytes, 0xff).data(); }

 private:
  std::vector<std::vector<unsigned char>> blocks_;
};

struct Check {
  std::string name;
  std::function<bool()> holds;
};

template <class Call, class... Weights>
std::vector<float> output_of(const Call& call, const Weights&... weights) {
  TestDevice device;
  size_t count = 1;
  for (const int64_t size : call.output_shape) count *= size;
  std::vector<float> output(count, NAN);
  cuda::forward(call, weights..., output.data(), device);
  return output;
}

}  // namespace ctr::test
