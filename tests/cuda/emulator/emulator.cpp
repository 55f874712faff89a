#include "emulator.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include "fiber.h"

namespace ctr::emulator {
namespace {

constexpr int kWarp = 32, kMostThreads = 1024;
constexpr size_t kMostSharedBytes = 48 * 1024;
constexpr unsigned char kNanByte = 0xff;

enum class Stop { kShuffle, kBarrier, kExit };

struct Copy {
  void* to;
  size_t bytes;
  char data[16];
};

void run_kernels();

struct Thread {
  Fiber fiber{run_kernels};
  Stop stop;
  Site site;
  Offer offer;
  std::vector<Copy> copies;
};

std::deque<Thread> pool;  // kept from launch to launch
Thread* current;
Offer offers[kWarp];
const std::function<void()>* current_kernel;
std::vector<unsigned char> shared;
const char* fault;  // an exception cannot leave a fiber

void stop_at(Stop stop, Site site = {}) {
  current->stop = stop;
  current->site = site;
  Fiber::suspend();
}

void run_kernels() {
  for (;;) {
    (*current_kernel)();
    if (!current->copies.empty()) fault = "a thread left before its copies had landed";
    stop_at(Stop::kExit);
  }
}

void require(bool holds, const char* message) {
  if (holds) return;
  pool.clear();  // its fibers are in the middle of a kernel
  fault = nullptr;
  throw std::logic_error(message);
}

std::vector<int> in_order(int count) {
  static std::mt19937 rng(0);
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  if (order == Order::kDescending) std::reverse(indices.begin(), indices.end());
  if (order == Order::kShuffled) std::shuffle(indices.begin(), indices.end(), rng);
  return indices;
}

// Until the warp reaches a barrier or the kernel's end.
void run_warp(int first, const std::vector<int>& lanes) {
  Thread* warp[kWarp];
  for (int lane = 0; lane < kWarp; ++lane) warp[lane] = &pool[first + lane];
  for (;;) {
    int shuffling = 0;
    for (const int lane : lanes) {
      threadIdx.x = first + lane;
      current = warp[lane];
      current->fiber.resume();
      shuffling += current->stop == Stop::kShuffle;
    }
    require(!fault, fault);
    if (shuffling == 0) return;
    require(shuffling == kWarp, "only part of a warp reached a shuffle");
    for (int lane = 0; lane < kWarp; ++lane) offers[lane] = warp[lane]->offer;
  }
}

void run_block(int threads) {
  do {
    const std::vector<int> lanes = in_order(kWarp);
    for (const int warp : in_order(threads / kWarp)) run_warp(warp * kWarp, lanes);
    const Thread& leader = pool[0];
    const auto agrees = [&](const Thread& thread) {
      return thread.stop == leader.stop && thread.site.line == leader.site.line &&
             thread.site.file.data() == leader.site.file.data();
    };
    require(std::all_of(pool.begin(), pool.begin() + threads, agrees),
            "only part of a block reached a barrier");
    if (leader.stop == Stop::kBarrier) barriers_met.insert(leader.site);
  } while (pool[0].stop == Stop::kBarrier);
}

}  // namespace

void launch(int blocks, int threads, size_t shared_bytes, void* stream,
            const std::function<void()>& kernel) {
  require(blocks > 0 && threads > 0 && threads <= kMostThreads && threads % kWarp == 0,
          "a launch needs at least one block, of 1 to 32 whole warps");
  require(shared_bytes <= kMostSharedBytes, "a block asked for too much shared memory");
  require(stream == expected_stream, "a launch went to another stream than the caller's");
  while (std::ssize(pool) < threads) pool.emplace_back();
  gridDim.x = blocks;
  blockDim.x = threads;
  current_kernel = &kernel;
  for (const int block : in_order(blocks)) {
    blockIdx.x = block;
    shared = std::vector<unsigned char>(shared_bytes, kNanByte);
    run_block(threads);
  }
}

float* shared_memory() { return reinterpret_cast<float*>(shared.data()); }

void barrier(Site site) {
  if (site != removed_barrier) stop_at(Stop::kBarrier, site);
}

const Offer* offer_to_warp(Offer offer) {
  current->offer = offer;
  stop_at(Stop::kShuffle);
  return offers;
}

// The source is read as early as it may be, and the target is wrong for as long as it may be.
void copy_async(void* to, const void* from, size_t bytes) {
  const auto address = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  if ((address(to) | address(from)) % bytes) fault = "a copy is misaligned";
  if (address(to) - address(shared.data()) >= shared.size()) fault = "a copy missed shared memory";
  std::memcpy(current->copies.emplace_back(Copy{to, bytes, {}}).data, from, bytes);
  std::memset(to, kNanByte, bytes);
}

void await_copies() {
  for (const Copy& copy : current->copies) std::memcpy(copy.to, copy.data, copy.bytes);
  current->copies.clear();
}

}  // namespace ctr::emulator
