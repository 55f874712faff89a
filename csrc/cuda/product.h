// The matrix products around the time loop: the input projection, and most of the gradients.
//
//   term (user, candidate)    left [rows, depth]  x  right [columns, depth]
//   result [terms / group, rows, pitch], each the sum of `group` neighbouring terms
//
// One axis runs over steps. It ends at the user's length, so padding is never read.
#pragma once

#include "cuda/tile.h"

namespace ctr::cuda {
namespace {

// A matrix for each term, given by its four strides.
struct Operand {
  const float* data;
  int64_t user, candidate, line, depth;
};

enum class Steps { kAreRows, kAreColumns, kAreDepth };

struct Product {
  Histories histories;
  int64_t users, candidates = 1;
  Operand left, right;
  int rows, columns, depth;
  Steps steps;
  int64_t group = 1;
  float* result = nullptr;
  int pitch = columns;
  bool adds = false;  // to what the result holds
};

// A product cut into tiles, each a task.
struct TiledProduct : Product {
  int64_t row_tiles, column_tiles, tasks;
};

inline TiledProduct tiled(const Product& product, int64_t matrices) {
  const int64_t down = ceil_div(product.rows, Tile::kRows);
  const int64_t across = ceil_div(product.columns, Tile::kColumns);
  return {product, down, across, matrices * down * across};
}

CTR_DEVICE void multiply_tile(const TiledProduct& job, int64_t task) {
  const int64_t band = task / job.column_tiles, matrix = band / job.row_tiles;
  const int top = band % job.row_tiles * Tile::kRows;
  const int side = task % job.column_tiles * Tile::kColumns;
  const int64_t terms = job.users * job.candidates, end = (matrix + 1) * job.group;
  Tile tile;
  for (int64_t term = matrix * job.group; term < end && term < terms; ++term) {
    const int64_t user = term / job.candidates, candidate = term % job.candidates;
    const auto reader = [&](const Operand& of, int first) {
      const float* data = of.data + user * of.user + candidate * of.candidate + first * of.line;
      return [=](int64_t line, int k) { return data[line * of.line + k * of.depth]; };
    };
    const int length = job.histories.length(user);
    const int rows = job.steps == Steps::kAreRows ? length : job.rows;
    const int columns = job.steps == Steps::kAreColumns ? length : job.columns;
    const int depth = job.steps == Steps::kAreDepth ? length : job.depth;
    if (rows <= top || columns <= side || depth == 0) continue;
    tile.add(rows - top, columns - side, depth, reader(job.left, top), reader(job.right, side));
  }
  float* corner = job.result + (matrix * job.rows + top) * job.pitch + side;
  tile.each(job.rows - top, job.columns - side, [&](int64_t i, int j, float sum) {
    float& result = corner[i * job.pitch + j];
    result = job.adds ? result + sum : sum;
  });
}

// Two products that do not depend on each other share a launch.
struct ProductJob {
  TiledProduct first, second;
};

__global__ __launch_bounds__(Tile::kThreads) void multiply_tiles(const ProductJob job) {
  const int64_t first = job.first.tasks;
  for (int64_t task = blockIdx.x; task < first + job.second.tasks; task += gridDim.x) {
    task < first ? multiply_tile(job.first, task) : multiply_tile(job.second, task - first);
  }
}

inline void multiply(Device& device, const TiledProduct& first, const TiledProduct& second = {}) {
  launch(multiply_tiles, first.tasks + second.tasks, Tile::kThreads, Tile::kSharedFloats, device,
         {first, second});
}

// A result for each user, of a product that has a term for each.
inline TiledProduct by_user(const Product& product) { return tiled(product, product.users); }

struct SumJob {
  const float* parts;  // [count, size]
  int count;
  int64_t size;
  float* total;
};

constexpr int kSumWarps = 8;

// A lane takes a place, and each warp a share of its parts.
__global__ __launch_bounds__(kSumWarps* kWarp) void sum_parts(const SumJob job) {
  for (int64_t first = blockIdx.x * kWarp; first < job.size; first += gridDim.x * kWarp) {
    const int64_t i = first + lane_index();
    float sum = 0;
    CTR_UNROLLED(16)
    for (int part = thread_index() / kWarp; i < job.size && part < job.count; part += kSumWarps) {
      sum += job.parts[part * job.size + i];
    }
    __syncthreads();  // the last sums have been read
    shared_memory()[thread_index()] = sum;
    __syncthreads();
    if (thread_index() >= kWarp || i >= job.size) continue;
    for (int warp = 1; warp < kSumWarps; ++warp)
      sum += shared_memory()[warp * kWarp + lane_index()];
    job.total[i] = sum;
  }
}

inline void sum(const SumJob& job, Device& device) {
  constexpr int kThreads = kSumWarps * kWarp;
  launch(sum_parts, ceil_div(job.size, kWarp), kThreads, kThreads, device, job);
}

// One result: the sum over every term. It is taken in just enough parts to fill the GPU, and with
// no atomics, so that training repeats itself.
inline void multiply_and_sum(Product product, Device& device) {
  const int64_t terms = product.users * product.candidates;
  const int64_t size = int64_t{product.rows} * product.columns;
  const int64_t most_parts = ceil_div(kMostBlocks, ceil_div(size, Tile::kRows * Tile::kColumns));
  product.group = larger(1, ceil_div(terms, most_parts));
  const int parts = ceil_div(terms, product.group);
  float* total = product.result;
  product.result = floats(device, parts * size);
  multiply(device, tiled(product, parts));
  sum({product.result, parts, size, total}, device);
}

}  // namespace
}  // namespace ctr::cuda
