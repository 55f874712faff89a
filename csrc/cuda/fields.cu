// The operators that make fields and multiply them. A team of teams.h takes:
//
//   EmbedNumbers              one number,                with its field's values as items
//   MeanOfSteps               one of a user's D means,   with the steps
//   PairProducts, PairDots    one pair of one row,       with the fields' values
#include "core/formulas.h"
#include "cuda/fields.h"
#include "cuda/teams.h"

namespace ctr::cuda {
namespace {

using NumbersJob = TeamJob<EmbedNumbers, 4>;

__global__ __launch_bounds__(kTeamThreads) void embed_numbers(const NumbersJob job) {
  const EmbedNumbers& call = job.call;
  job.teams.each([&](int column, int64_t place, auto team) {
    const float x = call.numbers[column * call.count + place];
    const int64_t modulus = call.moduli[column];
    const Quantity quantity = quantity_of(call, column, call.center[column], call.scale[column], x);
    const int64_t first_slot = start_of(call.moduli, column);
    const bool fits = modulus > 0 && modulus <= call.slots - first_slot;
    const float* code = fits ? code_of(call, first_slot, modulus, x) : nullptr;
    const float factor = fits ? quantity.factor : NAN;
    team.write(job.output + (place * call.columns + column) * call.width, call.width, [&](int i) {
      const float field = quantity.vector[i] * factor;
      const float added = (code ? code : quantity.vector)[i];
      return code ? field + added : field;
    });
  });
}

using MeanJob = TeamJob<MeanOfSteps, 8>;

// It reads the padding too, so that the events need not wait for the length.
__global__ __launch_bounds__(kTeamThreads) void mean_of_steps(const MeanJob job) {
  const MeanOfSteps& call = job.call;
  const int steps = call.steps;
  const int64_t width = call.output_shape[2];
  job.teams.each([&](int, int64_t place, auto team) {
    const int64_t user = place / width;
    const int length = Histories{call.lengths, steps}.length(user);
    const float* events = call.events + user * steps * width + (place - user * width);
    float sum = 0;
    team.each(
        steps, [&](int step) { return events[step * width]; },
        [&](int step, float value) { sum += step < length ? value : 0; });
    sum = team.total(sum);
    if (team.leads()) job.output[place] = mean_of(sum, length);
  });
}

using PairsJob = TeamJob<Pairs, 4>;

template <bool Summed>
__global__ __launch_bounds__(kTeamThreads) void multiply_pairs(const PairsJob job) {
  const Pairs& call = job.call;
  job.teams.each([&](int, int64_t place, auto team) {
    const int64_t row = place / call.pairs, pair = place - row * call.pairs;
    const auto field = [&](const float* side, int64_t fields, const int64_t* places) {
      return CheckedRow(side + row * fields * call.width, fields, call.width, places[pair]);
    };
    const CheckedRow left = field(call.left, call.left_fields, call.first);
    const CheckedRow right = field(call.right, call.right_fields, call.second);
    const auto product = [&](int i) { return left(i) * right(i); };
    if constexpr (Summed) {
      const float sum = team.sum(call.width, product);
      if (team.leads()) job.output[place] = sum;
    } else {
      team.write(job.output + place * call.width, call.width, product);
    }
  });
}

}  // namespace

void forward(const EmbedNumbers& call, float* output, Device& device) {
  expect(call.slots <= INT32_MAX, "on CUDA, there must be fewer than 2^31 slots for codes");
  launch_teams(embed_numbers, {call, {call.columns, call.count, call.width}, output}, device);
}

void forward(const MeanOfSteps& call, float* output, Device& device) {
  const int64_t means = call.output_shape[0] * call.output_shape[2];
  launch_teams(mean_of_steps, {call, {1, means, call.steps}, output}, device);
}

template <bool Summed>
void forward(const PairProducts<Summed>& call, float* output, Device& device) {
  launch_teams(multiply_pairs<Summed>, {call, {1, call.rows * call.pairs, call.width}, output},
               device);
}

template void forward(const PairProducts<false>&, float*, Device&);
template void forward(const PairProducts<true>&, float*, Device&);

}  // namespace ctr::cuda
