// The attention MLP in one launch. A task is one candidate against 64 steps.
//
//   a block's scratch    | query term [K] | first layer [64, K] | second layer [64, L] |
//
// With the query q fixed, the first layer is W_query q + b + (W_key + W_product q) key: a product
// of depth D, not 3 D, and no [query, key, query * key] is ever stored.
#include "cuda/activation.h"
#include "cuda/tile.h"

namespace ctr::cuda {
namespace {

// A hidden layer's weights, where the caller has them.
struct Layer {
  int width;
  const float* matrix;
  const float* bias;
  Vectors vectors;
};

struct MlpJob {
  Histories histories;
  int64_t candidates, tiles, tasks;
  int inputs;
  const float* keys;
  const float* queries;
  Layer first, second;  // whose width is 0 if there is none
  const float* output_weight;
  float* scores;
  float* scratch = nullptr;

  CTR_BOTH int64_t scratch_floats() const {
    return first.width + int64_t{Tile::kRows} * (first.width + second.width);
  }
};

CTR_DEVICE void apply_layer_dice(const Layer& layer, float* row) {
  const auto sum = [&](auto term) {
    float total = 0;
    for (int j = 0; j < layer.width; ++j) total += term(j);
    return total;
  };
  const RowSpread spread =
      spread_of(layer.vectors, layer.width, [&](int j) { return row[j]; }, sum);
  for (int j = 0; j < layer.width; ++j)
    row[j] = activated<Activation::kLayerDice>(layer.vectors, j, row[j], spread);
}

// outputs[i, j] = the activation of bias(j) + the sum over k of inputs[i, k] weight(j, k), for the
// whole block.
template <Activation Kind, class Weight, class Bias>
CTR_DEVICE void run_layer(const Layer& layer, const float* inputs, int rows, int depth,
                          float* outputs, Weight weight, Bias bias) {
  const int width = layer.width;
  for (int side = 0; side < width; side += Tile::kColumns) {
    Tile tile;
    tile.add(
        rows, width - side, depth, [&](int64_t i, int k) { return inputs[i * depth + k]; },
        [&](int64_t j, int k) { return weight(side + j, k); });
    tile.each(rows, width - side, [&](int64_t i, int j, float sum) {
      constexpr bool kNeedsRow = Kind == Activation::kLayerDice;
      const float x = sum + bias(side + j);
      outputs[i * width + side + j] = kNeedsRow ? x : activated<Kind>(layer.vectors, side + j, x);
    });
  }
  __syncthreads();
  if (Kind != Activation::kLayerDice) return;
  if (thread_index() < rows) apply_layer_dice(layer, outputs + int64_t{thread_index()} * width);
  __syncthreads();
}

// Without the second bound, nvcc spills a register to fit a fourth block on a multiprocessor.
template <Activation Kind>
__global__ __launch_bounds__(Tile::kThreads, 3) void run_mlp(const MlpJob job) {
  const int inputs = job.inputs, width = job.first.width, steps = job.histories.steps;
  const int last_width = job.second.width ? job.second.width : width;
  float* const query_term = job.scratch + blockIdx.x * job.scratch_floats();
  float* const first = query_term + width;
  float* const last = job.second.width ? first + int64_t{Tile::kRows} * width : first;
  const auto weight = [&](int64_t j, int part, int k) {
    return job.first.matrix[(3 * j + part) * inputs + k];
  };

  for (int64_t task = blockIdx.x; task < job.tasks; task += gridDim.x) {
    const int64_t row = task / job.tiles, user = row / job.candidates;
    const int top = task % job.tiles * Tile::kRows, left = job.histories.length(user) - top;
    const int real = left < Tile::kRows ? left : Tile::kRows;
    float* const scores = job.scores + row * steps + top;
    const int t = thread_index();
    if (t >= real && t < Tile::kRows && top + t < steps) scores[t] = 0;
    if (real <= 0) continue;

    const float* query = job.queries + row * inputs;
    sum_rows(width, inputs, query_term,
             [&](int64_t j, int k) { return weight(j, 0, k) * query[k]; });
    run_layer<Kind>(
        job.first, job.keys + (user * steps + top) * inputs, real, inputs, first,
        [&](int64_t j, int k) { return weight(j, 1, k) + weight(j, 2, k) * query[k]; },
        [&](int j) { return query_term[j] + job.first.bias[j]; });
    if (job.second.width) {
      run_layer<Kind>(
          job.second, first, real, width, last,
          [&](int64_t j, int k) { return job.second.matrix[j * width + k]; },
          [&](int j) { return job.second.bias[j]; });
    }
    sum_rows(real, last_width, scores,
             [&](int64_t i, int j) { return last[i * last_width + j] * job.output_weight[j]; });
  }
}

}  // namespace

void forward(const MlpScores& call, const Floats* weights, float* output, Device& device) {
  const PackedMlp& sizes = call.weights;
  const int64_t tiles = ceil_div(call.steps, Tile::kRows);
  const Activation activation = sizes.layers[0].activation.kind;
  const size_t each = weights_per_layer(activation);
  const auto layer = [&](int i) {
    if (i >= sizes.depth) return Layer{};
    const Floats* own = weights + i * each;
    return Layer{axis(sizes.layers[i].width), own[0].data, own[1].data,
                 Vectors::of(activation, own + 2)};
  };
  MlpJob job{
      .histories = {call.lengths, axis(call.steps)},
      .candidates = call.candidates,
      .tiles = tiles,
      .tasks = call.users * call.candidates * tiles,
      .inputs = axis(sizes.inputs),
      .keys = call.keys,
      .queries = call.queries,
      .first = layer(0),
      .second = layer(1),
      .output_weight = weights[sizes.depth * each].data,
      .scores = output,
  };
  job.scratch = floats(device, blocks_for(job.tasks) * job.scratch_floats());
  with_activation(activation, [&]<Activation Kind>() {
    launch(run_mlp<Kind>, job.tasks, Tile::kThreads, Tile::kSharedFloats, device, job);
  });
}

}  // namespace ctr::cuda
