// The operators that start from ids. ctr_infer/ops/lookup.py and counts.py are the references.
//
// A table holds the rows of C columns, one column after another. An id outside its column means
// "unknown". A wrong shape throws std::invalid_argument.
#pragma once

#include "core/host.h"

namespace ctr {

using Integers = Array<const int64_t>;

// As in ctr_infer/schema.py.
constexpr int64_t kUnknownId = 1, kFirstId = 2;

struct Table {
  int64_t columns, width;
  const int64_t* sizes;  // [C]
  const float* values;   // [the sum of the sizes, D]
};

Table table_of(Integers sizes, Floats values);

// ids [C * U, N] give their rows, [U, N, C, D].
struct Lookup {
  Table table;
  int64_t count;  // U * N
  const int64_t* ids;
  int64_t output_shape[4];
};

Lookup describe(const Table& table, Integers ids);

void forward(const Lookup& call, float* output, Host& host);

// ids [U, C, T] give [U, D]: over the columns and the newest S steps, the sum of each row times
// the factors [S, D] of its age. The newest step has age 0.
struct PoolByAge {
  Table table;
  int64_t users, steps, ages;
  const int64_t* ids;
  const int64_t* lengths;
  const float* factors;
  int64_t output_shape[2];
};

PoolByAge describe(const Table& table, Integers ids, Lengths lengths, Floats factors);

void forward(const PoolByAge& call, float* output, Host& host);

// had [U, T, B] and wanted [U, N, A] give [U, N, K]: for each of the K rates, the sum of
// exp(rate * age) over every pair of the same id. Only ids from kFirstId to size - 1 count.
struct Counts {
  int64_t users, candidates, steps, had_members, wanted_members, size;
  const int64_t* had;
  const int64_t* lengths;
  const int64_t* wanted;
  const float* rates;
  int64_t output_shape[3];
};

Counts describe(Integers had, Lengths lengths, Integers wanted, Integers size, Floats rates);

void forward(const Counts& call, float* output, Host& host);

}  // namespace ctr
