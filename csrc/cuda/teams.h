// For kernels that do a little at each of many places, and so take as long as their longest chain
// of loads. A place gets a team of 1 to 32 lanes, enough to have all its loads in flight at once.
//
//   a task      one column's | place 0         | place 1         | ... to the end of the block
//   its lanes                | 0 1 2 3         | 0 1 2 3         |
//   their items              | 0 1 2 3 4 5 6 7 | 0 1 2 3 4 5 6 7 |
//
// A team lies within a warp, so nothing here needs shared memory or a barrier.
#pragma once

#include <cmath>

#include "cuda/common.h"

namespace ctr::cuda {
namespace {

constexpr int kTeamThreads = 128;

// Each lane fetches kInFlight items before it uses one.
template <int kInFlight>
struct Team {
  int lane, lanes;
  bool is_spare;  // past the last place, where it has no items but must join in the shuffles

  CTR_DEVICE bool leads() const { return lane == 0 && !is_spare; }

  // Calls use(i, fetch(i)) for this lane's share of i < count. Past the count it fetches its first
  // item again and drops it, as a branch would make each load wait for the one before.
  template <class Fetch, class Use>
  CTR_DEVICE void each(int count, Fetch fetch, Use use) const {
    CTR_UNROLLED(1)
    for (int first = is_spare ? count : lane; first < count; first += kInFlight * lanes) {
      decltype(fetch(0)) items[kInFlight];
      CTR_UNROLLED() for (int n = 0; n < kInFlight; ++n) {
        items[n] = fetch(first + n * lanes < count ? first + n * lanes : first);
      }
      CTR_UNROLLED() for (int n = 0; n < kInFlight; ++n) {
        if (first + n * lanes < count) use(first + n * lanes, items[n]);
      }
    }
  }

  template <class Value>
  CTR_DEVICE void write(float* to, int count, Value value) const {
    each(count, value, [&](int i, float item) { to[i] = item; });
  }

  // All of the team get the result. The whole warp must call, here and in `sum`.
  CTR_DEVICE float total(float own) const {
    for (int bits = 1; bits < lanes; bits *= 2) own += exchange(own, bits);
    return own;
  }

  template <class Term>
  CTR_DEVICE float sum(int count, Term term) const {
    float own = 0;
    each(count, term, [&](int, float item) { own += item; });
    return total(own);
  }
};

template <int kInFlight>
class Teams {
 public:
  // Each column has `places`, and each of those `items`.
  Teams(int64_t columns, int64_t places, int64_t items) : places_(places) {
    while (1 << lane_bits_ < kWarp && kInFlight << lane_bits_ < axis(items)) ++lane_bits_;
    tiles_ = ceil_div(places, kTeamThreads >> lane_bits_);
    tasks_ = axis(columns) * tiles_;
  }

  int64_t tasks() const { return tasks_; }

  // Calls body(column, place, team) on every thread. A block is all in one column.
  template <class Body>
  CTR_DEVICE void each(Body body) const {
    const int lanes = 1 << lane_bits_;
    CTR_UNROLLED(1) for (int64_t task = blockIdx.x; task < tasks_; task += gridDim.x) {
      const int column = static_cast<int>(task / tiles_);
      const int64_t place =
          ((task - column * tiles_) * kTeamThreads + thread_index()) >> lane_bits_;
      const Team<kInFlight> team{thread_index() & (lanes - 1), lanes, place >= places_};
      body(column, team.is_spare ? places_ - 1 : place, team);
    }
  }

 private:
  int64_t places_, tiles_, tasks_;
  int lane_bits_ = 0;
};

template <class Call, int kInFlight>
struct TeamJob {
  Call call;
  Teams<kInFlight> teams;
  float* output;
};

template <class Job>
void launch_teams(void (*kernel)(Job), const Job& job, Device& device) {
  launch(kernel, job.teams.tasks(), kTeamThreads, 0, device, job);
}

// The sum of the sizes before this column's, modulo 2^32. The whole warp must call.
CTR_DEVICE uint32_t start_of(const int64_t* sizes, int column) {
  uint32_t start = 0;
  const Team<4> warp{lane_index(), kWarp, false};
  warp.each(
      column, [&](int c) { return static_cast<uint32_t>(sizes[c]); },
      [&](int, uint32_t size) { start += size; });
  CTR_UNROLLED() for (int bits = 1; bits < kWarp; bits *= 2) {
    start += __float_as_uint(exchange(__uint_as_float(start), bits));  // which moves only bits
  }
  return start;
}

// Row `index` of an array [count, width] that is not empty, or NaN if there is no such row.
class CheckedRow {
 public:
  CTR_DEVICE CheckedRow(const float* array, int64_t count, int64_t width, uint64_t index)
      : exists_(index < static_cast<uint64_t>(count)),
        values_(array + (exists_ ? index : 0) * width) {}

  CTR_DEVICE float operator()(int i) const {
    const float value = values_[i];
    return exists_ ? value : NAN;
  }

 private:
  bool exists_;
  const float* values_;
};

}  // namespace
}  // namespace ctr::cuda
