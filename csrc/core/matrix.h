// A layer's weights, in each form that the kernels multiply by.
#pragma once

#include "core/host.h"

namespace ctr {

enum class Precision { kFloat32, kInt16 };

Precision precision_named(const char* name);

// For simd/product/winograd.h. Each unit's weights are divided by a power of two.
struct BalancedMatrix {
  const float* rows;    // [depth, stride]
  const float* scale;   // [stride], those powers
  const float* offset;  // [stride], the bias, less what the weights add by meeting each other
};

// A word holds a unit's 16-bit weights for two neighbouring inputs.
struct FixedPointMatrix {
  const int32_t* pairs;  // [(depth + 1) / 2, stride]
  const float* scale;    // [stride], from a fixed-point sum back to a float
};

// Transposed: a row for each input and a column for each unit, with zeros past the last.
struct PackedMatrix {
  int64_t depth, stride;
  const float* rows;             // [depth, stride]
  const float* bias;             // [stride], or null
  BalancedMatrix balanced;       // null unless the kernels and the weights suit it
  FixedPointMatrix fixed_point;  // null unless in Precision::kInt16
};

}  // namespace ctr
