// What follows a dense layer's product. A team of teams.h takes one row, with its units as items.
#include "cuda/activation.h"
#include "cuda/fields.h"
#include "cuda/teams.h"

namespace ctr::cuda {
namespace {

struct DenseTail {
  int64_t candidates;
  int units;
  const float* offset;
  int64_t offset_row;
  Vectors vectors;
};

using DenseJob = TeamJob<DenseTail, 8>;

template <Activation Kind>
__global__ __launch_bounds__(kTeamThreads) void activate_rows(const DenseJob job) {
  const DenseTail& call = job.call;
  job.teams.each([&](int, int64_t row, auto team) {
    float* const products = job.output + row * call.units;
    const float* offset = call.offset + row / call.candidates * call.offset_row;
    const auto x = [&](int j) { return products[j] + offset[j]; };
    RowSpread spread{};
    if constexpr (Kind == Activation::kLayerDice) {
      spread = spread_of(call.vectors, call.units, x,
                         [&](auto term) { return team.sum(call.units, term); });
    }
    team.write(products, call.units,
               [&](int j) { return activated<Kind>(call.vectors, j, x(j), spread); });
  });
}

}  // namespace

void activate(const Dense& call, const Floats* vectors, float* products, Device& device) {
  const Activation kind = call.weights.activation.kind;
  const int units = axis(call.weights.outputs);
  const DenseJob job{
      {call.candidates, units, call.offset, call.offset_row, Vectors::of(kind, vectors)},
      {1, call.users * call.candidates, units},
      products};
  with_activation(kind, [&]<Activation Kind>() { launch_teams(activate_rows<Kind>, job, device); });
}

}  // namespace ctr::cuda
