#pragma once

// What the kernels for Linear share.
//
// Float32 weights are packed as quads: weights[q * columns + c] holds rows 4q to 4q + 3 of column
// c. They are padded with -0 to a multiple of 64 rows, and x is read as +0 there.
//
// `finish(element, column)` loads the bias and all else that the epilogue needs, and returns the
// function from the bare sum to the result. A kernel can so start the loads before it has the sum.

#include "common.cuh"

namespace tael::gpu {

__forceinline__ float add_products(float4 x, float4 w, float sum) {
  sum = __fmaf_rn(x.x, w.x, sum);
  sum = __fmaf_rn(x.y, w.y, sum);
  sum = __fmaf_rn(x.z, w.z, sum);
  return __fmaf_rn(x.w, w.w, sum);
}

// Starts a copy from global to shared memory, or of zeros unless `present`.
template <class T>
__forceinline__ void start_copy(T* shared, const T* global, bool present = true) {
  if constexpr (kArchitecture >= 80) {
    const auto address = shared_address(shared);
    const int bytes = present ? sizeof(T) : 0;
    if constexpr (sizeof(T) == 16)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(global),
                   "r"(bytes));
    else
      asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(address), "l"(global),
                   "r"(bytes), "n"(sizeof(T)));
  } else {
    *shared = present ? *global : T{};
  }
}

// Closes a group of this thread's copies.
inline void commit_copies() {
  if constexpr (kArchitecture >= 80) asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all but the latest kPending groups.
template <int kPending>
__forceinline__ void await_copies() {
  if constexpr (kArchitecture >= 80)
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Dense rows of x. Anything else is a reader.
struct GlobalRows {
  const float* data;
};
struct SharedRows {
  const float* data;
  float operator()(Index i) const { return data[i]; }
};

// Each puts x[row][k] to x[row][k + 3] in shared memory, by the end of the group of copies.
template <int kDepth, class Read>
__forceinline__ void fetch_quad(float4* to, const Read& x, Index row, int k) {
  const auto at = [&](int j) { return k + j < kDepth ? x(row * kDepth + k + j) : 0.0F; };
  *to = make_float4(at(0), at(1), at(2), at(3));
}

template <int kDepth>
  requires(kDepth % 4 == 0)
__forceinline__ void fetch_quad(float4* to, const SharedRows& x, Index row, int k) {
  *to = k < kDepth ? *reinterpret_cast<const float4*>(x.data + row * kDepth + k) : float4{};
}

template <int kDepth>
__forceinline__ void fetch_quad(float4* to, const GlobalRows& x, Index row, int k) {
  const float* line = x.data + row * kDepth;
  if constexpr (kDepth % 4 == 0) {
    start_copy(to, reinterpret_cast<const float4*>(line + min(k, kDepth - 4)), k < kDepth);
  } else {
#pragma unroll
    for (int j = 0; j < 4; ++j)
      start_copy(&to->x + j, line + min(k + j, kDepth - 1), k + j < kDepth);
  }
}

}  // namespace tael::gpu
