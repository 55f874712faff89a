// The operators that start from ids. ctr_infer/ops/lookup.py and counts.py are the references.
//
// A table holds the rows of C columns, one column after another. An id outside its column means
// "unknown". A wrong shape throws std::invalid_argument. So do wrong sizes, but only in `forward`:
// describing a call reads no tensor, which may be on a GPU.
#pragma once

#include "core/host.h"

namespace ctr {

using Integers = Array<const int64_t>;

// As in ctr_infer/schema.py.
constexpr int64_t kUnknownId = 1, kFirstId = 2;

struct Table {
  int64_t columns, rows, width;
  const int64_t* sizes;  // [C]
  const float* values;   // [R, D], where R is at least the sum of the sizes
};

Table table_of(Integers sizes, Floats values);

// ids [C * U, N] give their rows, [U, N, C * D].
struct Lookup {
  Table table;
  int64_t count;  // U * N
  const int64_t* ids;
  int64_t output_shape[3];
};

Lookup describe(const Table& table, Integers ids);

void forward(const Lookup& call, float* output, Host& host);

// ids [C * U, T] give [U, 1, D]: over the columns and the newest S steps, the sum of each row times
// the factors [S, D] of its age. The newest step has age 0.
struct PoolByAge {
  Table table;
  int64_t users, steps, ages;
  const int64_t* ids;
  const int64_t* lengths;
  const float* factors;
  int64_t output_shape[3];
};

PoolByAge describe(const Table& table, Integers ids, Lengths lengths, Floats factors);

void forward(const PoolByAge& call, float* output, Host& host);

// had [C * U, T, B] and wanted [C * U, N, A] give [U, N, C * K + 1]: for each column and each of
// the K rates, the sum of exp(rate * age) over every pair of the same id, and last the user's
// length, each as log(1 + x) / 2. Only ids from kFirstId to their column's size - 1 count.
struct Counts {
  int64_t columns, users, candidates, steps, had_members, wanted_members, rate_count;
  const int64_t* had;
  const int64_t* lengths;
  const int64_t* wanted;
  const int64_t* sizes;
  const float* rates;
  int64_t output_shape[3];
};

Counts describe(Integers had, Lengths lengths, Integers wanted, Integers sizes, Floats rates);

void forward(const Counts& call, float* output, Host& host);

}  // namespace ctr
