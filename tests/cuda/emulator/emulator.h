// Runs CUDA kernels on a CPU, in the orders most likely to show a race.
//
// Blocks run one after another, and their threads are fibers. A warp runs as far as it can, up to
// its next barrier, before another starts; within it, a lane runs up to its next shuffle. Shared
// memory starts as NaN, and so does the target of a background copy until that is awaited.
// Whatever would hang or fault on a GPU throws std::logic_error.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string_view>

namespace ctr::emulator {

enum class Order { kAscending, kDescending, kShuffled };  // of blocks, warps and lanes

struct Site {
  std::string_view file;
  int line;

  auto operator<=>(const Site&) const = default;
};

inline Order order = Order::kAscending;
inline void* expected_stream = nullptr;
inline std::set<Site> barriers_met;
inline std::optional<Site> removed_barrier;

struct Index {
  unsigned x;
};
inline Index threadIdx, blockIdx, blockDim, gridDim;

void launch(int blocks, int threads, size_t shared_bytes, void* stream,
            const std::function<void()>& kernel);

float* shared_memory();
void barrier(Site site);

// What every lane of the warp has offered, until the next call. The whole warp must call.
using Offer = std::array<uint32_t, 3>;
const Offer* offer_to_warp(Offer offer);

void copy_async(void* to, const void* from, size_t bytes);
void await_copies();

}  // namespace ctr::emulator
