// What the time loops, forward and backward, all know. A row is one candidate of one user. It
// takes a turn for each step of the user's history, or with a search for each that it picked.
#pragma once

#include "cuda/blocks.h"

namespace ctr::cuda {
namespace {

// The tape has a record for each row and turn, of these sections, H floats each. kMemory is what
// the reset gate multiplies, U h + b', or where the cell resets first what U multiplies, r h.
constexpr int kMemory = kGates, kStateBefore = kGates + 1, kSections = kGates + 2;

struct Rows {
  Form form;
  Histories histories, turns;
  int count, candidates, hidden;
  float* projection;  // [U, T, projection_width()]: W s, without its bias
  float* softmax;     // [rows, T], where the form attends
  float* attention;   // [rows, turns], which with no search is `softmax`
  int* picked;        // [rows, turns]: each turn's step; null with no search
  float* tape;        // [rows, turns, record_width()], or null

  CTR_BOTH bool searches() const { return picked; }
  CTR_BOTH int projection_width() const { return in_quads(form.gates * hidden); }
  CTR_BOTH int record_width() const { return in_quads(kSections * hidden); }

  // The first step of a row or user, in an array with `width` values to a step.
  template <class T>
  CTR_DEVICE T* steps_of(T* array, int64_t index, int width) const {
    return array + index * histories.steps * width;
  }
  template <class T>
  CTR_DEVICE T* turns_of(T* array, int64_t row, int width) const {
    return array + row * turns.steps * width;
  }
  CTR_DEVICE const int* picked_by(int64_t row) const { return turns_of(picked, row, searches()); }
};

// Memory for each block of a launch, if its kind of block needs any.
struct Scratch {
  float* data;
  int64_t floats_each;

  CTR_DEVICE float* of_this_block() const { return data + blockIdx.x * floats_each; }
};

template <class Block, class Job>
void launch_rows(void (*kernel)(Job), Job job, Device& device) {
  const Rows& rows = job.rows;
  if (rows.count == 0) return;
  const int64_t each = Block::scratch_floats(job.needs(), rows.hidden);
  job.scratch = {floats(device, rows.count * each), each};
  start(kernel, rows.count, Block::threads(rows.hidden),
        Block::shared_floats(job.needs()) * sizeof(float), device.stream(), job);
}

}  // namespace
}  // namespace ctr::cuda
