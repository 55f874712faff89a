#include "core/checks.h"
#include "core/workers.h"

namespace ctr {
namespace {

constexpr char kWrongPlaces[] = "each pair's places must be among the fields";

bool all_below(const int64_t* places, int64_t count, int64_t size) {
  return std::all_of(places, places + count,
                     [=](int64_t place) { return place >= 0 && place < size; });
}

}  // namespace

EmbedNumbers describe(const NumberWeights& weights, Floats numbers) {
  expect_shape("table", weights.table, {kAnySize, 2, kAnySize});
  const int64_t columns = weights.table.shape[0], width = weights.table.shape[2];
  expect_shape("center", weights.center, {columns});
  expect_shape("scale", weights.scale, {columns});
  expect_shape("moduli", weights.moduli, {columns});
  expect_shape("slot_codes", weights.slot_codes, {kAnySize});
  expect_shape("slot_rows", weights.slot_rows, {weights.slot_codes.shape[0]});
  expect_shape("code_table", weights.code_table, {kAnySize, width});
  const int64_t users = users_of("numbers", numbers, columns), candidates = numbers.shape[1];
  return {
      .columns = columns,
      .width = width,
      .slots = weights.slot_codes.shape[0],
      .codes = weights.code_table.shape[0],
      .count = users * candidates,
      .center = weights.center.data,
      .scale = weights.scale.data,
      .table = weights.table.data,
      .moduli = weights.moduli.data,
      .slot_codes = weights.slot_codes.data,
      .slot_rows = weights.slot_rows.data,
      .code_table = weights.code_table.data,
      .numbers = numbers.data,
      .output_shape = {users, candidates, columns * width},
  };
}

void forward(const EmbedNumbers& call, float* output, Host& host) {
  for (int64_t c = 0, slots_left = call.slots; c < call.columns; slots_left -= call.moduli[c++]) {
    expect(call.moduli[c] > 0 && call.moduli[c] <= smaller(slots_left, INT32_MAX),
           "moduli must be 1 or more, and fit the slots");
  }
  const Kernels& kernels = host.kernels();
  in_runs(call.count, call.columns, 0, host, [&](int64_t first, int64_t last, void*) {
    kernels.embed_numbers(call, first, last, output);
  });
}

MeanOfSteps describe(Floats events, Lengths lengths) {
  expect_shape("events", events, {kAnySize, kAnySize, kAnySize});
  expect_shape("lengths", lengths, {events.shape[0]});
  return {events.shape[1], events.data, lengths.data, {events.shape[0], 1, events.shape[2]}};
}

void forward(const MeanOfSteps& call, float* output, Host& host) {
  const Kernels& kernels = host.kernels();
  in_runs(call.output_shape[0], call.steps, 0, host, [&](int64_t first, int64_t last, void*) {
    for (int64_t user = first; user < last; ++user) kernels.mean_of_steps(call, user, output);
  });
}

template <bool Summed>
PairProducts<Summed> describe_pairs(Floats left, Floats right, Integers first, Integers second) {
  expect_shape("left", left, {kAnySize, kAnySize, kAnySize, kAnySize});
  const int64_t users = left.shape[0], candidates = left.shape[1], width = left.shape[3];
  expect_shape("right", right, {users, candidates, kAnySize, width});
  expect_shape("first", first, {kAnySize});
  expect_shape("second", second, {first.shape[0]});
  expect(first.shape[0] == 0 || (left.shape[2] > 0 && right.shape[2] > 0), kWrongPlaces);
  PairProducts<Summed> call{{users * candidates, first.shape[0], width, left.shape[2],
                             right.shape[2], left.data, right.data, first.data, second.data},
                            {users, candidates, first.shape[0]}};
  if constexpr (!Summed) call.output_shape[3] = width;
  return call;
}

template <bool Summed>
void forward(const PairProducts<Summed>& call, float* output, Host& host) {
  expect(all_below(call.first, call.pairs, call.left_fields) &&
             all_below(call.second, call.pairs, call.right_fields),
         kWrongPlaces);
  const Kernels& kernels = host.kernels();
  in_runs(call.rows, call.pairs, 0, host, [&](int64_t first, int64_t last, void*) {
    kernels.multiply_pairs(call, Summed, first, last, output);
  });
}

template PairProducts<false> describe_pairs(Floats, Floats, Integers, Integers);
template PairProducts<true> describe_pairs(Floats, Floats, Integers, Integers);
template void forward(const PairProducts<false>&, float*, Host&);
template void forward(const PairProducts<true>&, float*, Host&);

}  // namespace ctr
