// A worker's scratch memory, and copies into and out of it.
#pragma once

#include "core/simd/vector.h"

namespace ctr {
namespace {

// Cuts aligned buffers from one block. Over a null block it only measures them.
class Workspace {
 public:
  explicit Workspace(void* block) : start_(reinterpret_cast<uintptr_t>(block)) {}

  template <class T = float>
  T* take(int64_t count) {
    T* buffer = reinterpret_cast<T*>(start_ + used_);
    used_ += padded(count * sizeof(T), kAlignment);
    return buffer;
  }

  size_t used() const { return used_; }

 private:
  const uintptr_t start_;
  size_t used_ = 0;
};

template <class Buffers, class... Arguments>
size_t bytes_for(const Arguments&... arguments) {
  Workspace workspace(nullptr);
  Buffers buffers(arguments..., workspace);
  return workspace.used();
}

inline void clear(float* to, int64_t count) {
  if (count > 0) __builtin_memset(to, 0, count * sizeof(float));
}

inline void copy(const float* from, int64_t count, float* to) {
  if (count < kLanes) return void(__builtin_memcpy(to, from, count * sizeof(float)));
  for (int64_t i = 0; i + kLanes < count; i += kLanes) store(to + i, load(from + i));
  store(to + count - kLanes, load(from + count - kLanes));
}

// to[column][row] = from[row][column]
inline void transpose(const float* from, int64_t from_row, int64_t rows, int64_t columns, float* to,
                      int64_t to_row) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      to[column * to_row + row] = from[row * from_row + column];
    }
  }
}

}  // namespace
}  // namespace ctr
