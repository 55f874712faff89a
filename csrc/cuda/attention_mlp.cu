// The attention MLP in one launch. A task is one candidate against 64 steps.
//
//   a block's scratch    | query term [K] | first layer [64, K] | second layer [64, L] |
//
// With the query q fixed, the first layer is W_query q + b + (W_key + W_product q) key: a product
// of depth D, not 3 D, and no [query, key, query * key] is ever stored.
#include "cuda/tile.h"

namespace ctr::cuda {
namespace {

struct MlpJob {
  Mlp form;
  Histories histories;
  int64_t candidates, tiles, tasks;
  int inputs, first_width, last_width;
  const float* keys;
  const float* queries;
  const float* first;  // [K, 3 D]
  const float* first_bias;
  const float* second;  // [L, K], or the slopes [K]
  const float* second_bias;
  const float* output_weight;
  float* scores;
  float* scratch = nullptr;

  CTR_BOTH int64_t scratch_floats() const {
    return first_width + int64_t{Tile::kRows} * (first_width + last_width);
  }
};

// outputs[i, j] = activate(j, the sum over k of inputs[i, k] weight(j, k)), for the whole block.
template <class Weight, class Activate>
CTR_DEVICE void layer(const float* inputs, int rows, int depth, int width, float* outputs,
                      Weight weight, Activate activate) {
  for (int side = 0; side < width; side += Tile::kColumns) {
    Tile tile;
    tile.add(
        rows, width - side, depth, [&](int64_t i, int k) { return inputs[i * depth + k]; },
        [&](int64_t j, int k) { return weight(side + j, k); });
    tile.each(rows, width - side, [&](int64_t i, int j, float sum) {
      outputs[i * width + side + j] = activate(side + j, sum);
    });
  }
  __syncthreads();
}

__global__ __launch_bounds__(Tile::kThreads) void run_mlp(const MlpJob job) {
  const int inputs = job.inputs, width = job.first_width, steps = job.histories.steps;
  const bool is_sigmoid = job.form == Mlp::kSigmoid;
  float* const query_term = job.scratch + blockIdx.x * job.scratch_floats();
  float* const first = query_term + width;
  float* const last = is_sigmoid ? first + int64_t{Tile::kRows} * width : first;
  const auto weight = [&](int64_t j, int part, int k) {
    return job.first[(3 * j + part) * inputs + k];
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
    layer(
        job.keys + (user * steps + top) * inputs, real, inputs, width, first,
        [&](int64_t j, int k) { return weight(j, 1, k) + weight(j, 2, k) * query[k]; },
        [&](int j, float sum) {
          const float x = sum + query_term[j] + job.first_bias[j];
          return is_sigmoid ? sigmoid(x) : x > 0 ? x : x * job.second[j];
        });
    if (is_sigmoid) {
      layer(
          first, real, width, job.last_width, last,
          [&](int64_t j, int k) { return job.second[j * width + k]; },
          [&](int j, float sum) { return sigmoid(sum + job.second_bias[j]); });
    }
    sum_rows(real, job.last_width, scores,
             [&](int64_t i, int j) { return last[i * job.last_width + j] * job.output_weight[j]; });
  }
}

}  // namespace

void forward(const MlpScores& call, const Floats* weights, float* output, Device& device) {
  const PackedMlp& sizes = call.weights;
  const int64_t tiles = ceil_div(call.steps, Tile::kRows);
  MlpJob job{
      .form = sizes.form,
      .histories = {call.lengths, axis(call.steps)},
      .candidates = call.candidates,
      .tiles = tiles,
      .tasks = call.users * call.candidates * tiles,
      .inputs = axis(sizes.inputs),
      .first_width = axis(sizes.first_width),
      .last_width = axis(sizes.last_width),
      .keys = call.keys,
      .queries = call.queries,
      .first = weights[0].data,
      .first_bias = weights[1].data,
      .second = weights[2].data,
      .second_bias = sizes.form == Mlp::kSigmoid ? weights[3].data : nullptr,
      .output_weight = weights[weight_count(sizes.form) - 1].data,
      .scores = output,
  };
  job.scratch = floats(device, blocks_for(job.tasks) * job.scratch_floats());
  launch(run_mlp, job.tasks, Tile::kThreads, Tile::kSharedFloats, device, job);
}

}  // namespace ctr::cuda
