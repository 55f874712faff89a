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

enum class Steps { kAreRows, kAreDepth };

struct Product {
  Histories histories;
  int64_t users, candidates;
  Operand left, right;
  int rows, columns, depth;
  Steps steps;
  int64_t group = 1;
  float* result = nullptr;
  int pitch = columns;
  bool adds = false;  // to what the result holds
};

struct ProductJob : Product {
  int64_t row_tiles, column_tiles, tasks;
};

__global__ __launch_bounds__(Tile::kThreads) void multiply_tiles(const ProductJob job) {
  for (int64_t task = blockIdx.x; task < job.tasks; task += gridDim.x) {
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
      const int depth = job.steps == Steps::kAreDepth ? length : job.depth;
      if (rows <= top || depth == 0) continue;
      tile.add(rows - top, job.columns - side, depth, reader(job.left, top),
               reader(job.right, side));
    }
    float* corner = job.result + (matrix * job.rows + top) * job.pitch + side;
    tile.each(job.rows - top, job.columns - side, [&](int64_t i, int j, float sum) {
      float& result = corner[i * job.pitch + j];
      result = job.adds ? result + sum : sum;
    });
  }
}

inline void multiply(const Product& product, int64_t matrices, Device& device) {
  const int64_t down = ceil_div(product.rows, Tile::kRows);
  const int64_t across = ceil_div(product.columns, Tile::kColumns);
  const ProductJob job{product, down, across, matrices * down * across};
  launch(multiply_tiles, job.tasks, Tile::kThreads, Tile::kSharedFloats, device, job);
}

// A result for each user: the sum over its candidates.
inline void multiply_by_user(Product product, Device& device) {
  product.group = product.candidates;
  multiply(product, product.users, device);
}

struct SumJob {
  const float* parts;  // [count, size]
  int count;
  int64_t size;
  float* total;
};

constexpr int kSumThreads = 128;

__global__ void sum_parts(const SumJob job) {
  const int64_t threads = gridDim.x * kSumThreads;
  for (int64_t i = blockIdx.x * kSumThreads + threadIdx.x; i < job.size; i += threads) {
    float sum = 0;
    CTR_UNROLLED(16) for (int part = 0; part < job.count; ++part) {
      sum += job.parts[part * job.size + i];
    }
    job.total[i] = sum;
  }
}

inline void sum(const SumJob& job, Device& device) {
  launch(sum_parts, ceil_div(job.size, kSumThreads), kSumThreads, 0, device, job);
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
  multiply(product, parts, device);
  sum({product.result, parts, size, total}, device);
}

}  // namespace
}  // namespace ctr::cuda
