// The operators that start from ids. A team of teams.h takes:
//
//   Lookup       one id,                        with its row's values as items
//   PoolByAge    one of a user's D sums,        with the ages
//   Counts       one column of one candidate,   with the history's ids
#include "core/formulas.h"
#include "cuda/fields.h"
#include "cuda/teams.h"

namespace ctr::cuda {
namespace {

void expect_fit(const Table& table) {
  expect(table.rows <= UINT32_MAX, "on CUDA, a table must have fewer than 2^32 rows");
}

CTR_DEVICE CheckedRow row_in(const Table& table, uint32_t start, int64_t size, int64_t id) {
  return {table.values, table.rows, table.width, uint64_t{start} + row_of(id, size)};
}

using LookupJob = TeamJob<Lookup, 4>;

__global__ __launch_bounds__(kTeamThreads) void look_up(const LookupJob job) {
  const Table& table = job.call.table;
  job.teams.each([&](int column, int64_t place, auto team) {
    const int64_t id = job.call.ids[column * job.call.count + place], size = table.sizes[column];
    team.write(job.output + (place * table.columns + column) * table.width, table.width,
               row_in(table, start_of(table.sizes, column), size, id));
  });
}

using PoolJob = TeamJob<PoolByAge, 2>;

__global__ __launch_bounds__(kTeamThreads) void pool_by_age(const PoolJob job) {
  constexpr int kColumns = 4;  // at once
  const PoolByAge& call = job.call;
  const Table& table = call.table;
  job.teams.each([&](int, int64_t place, auto team) {
    const int64_t user = place / table.width;
    const int d = place - user * table.width;
    const int length = Histories{call.lengths, static_cast<int>(call.steps)}.length(user);
    float sum = 0;
    uint32_t next_start = 0;
    CTR_UNROLLED(1) for (int first = 0; first < table.columns; first += kColumns) {
      const auto column = [&](int n) { return first + n < table.columns ? first + n : first; };
      int64_t sizes[kColumns];
      uint32_t starts[kColumns];
      CTR_UNROLLED() for (int n = 0; n < kColumns; ++n) {
        sizes[n] = table.sizes[column(n)];
        starts[n] = next_start;
        next_start += static_cast<uint32_t>(sizes[n]);
      }
      const auto weighed = [&](int age) {
        float values = 0;
        CTR_UNROLLED() for (int n = 0; n < kColumns; ++n) {
          const int64_t id =
              call.ids[(column(n) * call.users + user) * call.steps + length - 1 - age];
          const float value = row_in(table, starts[n], sizes[n], id)(d);
          values += first + n < table.columns ? value : 0;
        }
        return values * call.factors[age * table.width + d];
      };
      team.each(length < call.ages ? length : call.ages, weighed,
                [&](int, float term) { sum += term; });
    }
    sum = team.total(sum);
    if (team.leads()) job.output[place] = sum;
  });
}

using CountsJob = TeamJob<Counts, 8>;

// The column after the last is the user's length.
__global__ __launch_bounds__(kTeamThreads) void count(const CountsJob job) {
  constexpr int kRates = 5;  // at once: as many as the models have
  const Counts& call = job.call;
  const int had_members = call.had_members, rate_count = call.rate_count;
  job.teams.each([&](int column, int64_t row, auto team) {
    const int64_t user = row / call.candidates;
    const int length = Histories{call.lengths, static_cast<int>(call.steps)}.length(user);
    float* const output = job.output + row * call.output_shape[2] + column * call.rate_count;
    if (column == call.columns) {
      if (team.leads()) *output = count_feature(length);
      return;
    }
    const int64_t size = call.sizes[column];
    const int64_t* had = call.had + (column * call.users + user) * call.steps * had_members;
    const int64_t* wanted =
        call.wanted + (column * call.users * call.candidates + row) * call.wanted_members;
    CTR_UNROLLED(1) for (int first = 0; first < rate_count; first += kRates) {
      float rates[kRates], sums[kRates] = {};
      CTR_UNROLLED() for (int k = 0; k < kRates; ++k) {
        rates[k] = call.rates[first + k < rate_count ? first + k : first];
      }
      CTR_UNROLLED(1) for (int member = 0; member < call.wanted_members; ++member) {
        const int64_t id = wanted[member];
        team.each(
            is_known(id, size) ? length * had_members : 0, [&](int i) { return had[i]; },
            [&](int i, int64_t past) {
              if (past != id) return;
              const float age = length - 1 - i / had_members;
              CTR_UNROLLED() for (int k = 0; k < kRates; ++k) {
                sums[k] += quick_exp2(kLog2E * rates[k] * age);
              }
            });
      }
      // Side by side, and not one `total` after another, so that the shuffles overlap.
      for (int bits = 1; bits < team.lanes; bits *= 2) {
        CTR_UNROLLED() for (int k = 0; k < kRates; ++k) sums[k] += exchange(sums[k], bits);
      }
      CTR_UNROLLED() for (int k = 0; k < kRates; ++k) {
        const float feature = count_feature(sums[k]);
        if (team.leads() && first + k < rate_count) output[first + k] = feature;
      }
    }
  });
}

}  // namespace

void forward(const Lookup& call, float* output, Device& device) {
  expect_fit(call.table);
  launch_teams(look_up, {call, {call.table.columns, call.count, call.table.width}, output}, device);
}

void forward(const PoolByAge& call, float* output, Device& device) {
  expect_fit(call.table);
  const int64_t sums = call.users * axis(call.table.width);
  launch_teams(pool_by_age, {call, {1, sums, smaller(call.ages, axis(call.steps))}, output},
               device);
}

void forward(const Counts& call, float* output, Device& device) {
  const int64_t ids = axis(call.steps) * int64_t{axis(call.had_members)};
  for (const int64_t size : {ids, call.wanted_members, call.rate_count}) axis(size);
  launch_teams(count, {call, {call.columns + 1, call.users * call.candidates, ids}, output},
               device);
}

}  // namespace ctr::cuda
