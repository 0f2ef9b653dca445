#pragma once

// What every kernel uses. NVRTC compiles the files of this folder when a model is loaded, with no
// CUDA headers and with every function on the device. The generated source first defines:
//
//   Index          the unsigned type that numbers elements
//   kThreads       the threads of a block
//   kClusterSize   the blocks of a cluster, or 1
//   kArchitecture  90 for sm_90
//
// A "reader" is a function from an element's number to its value. It may load the element or
// compute it, which is how operators are fused. Results likewise leave through put(element, value),
// which may also store them in a narrower type.

#include "scalar_math.h"

// The same bits as the general definition, in one instruction.
template <>
__forceinline__ tael::math::Float16 tael::math::cast<tael::math::Float16, float>(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return is_nan(x) ? Float16{0x7e00} : Float16{bits};
}

namespace tael::gpu {

constexpr int kWarpSize = 32;

constexpr int ceil_div(int count, int unit) { return (count + unit - 1) / unit; }

inline int warp() { return threadIdx.x / kWarpSize; }
inline int lane() { return threadIdx.x % kWarpSize; }

inline unsigned shared_address(const void* place) {
  return static_cast<unsigned>(__cvta_generic_to_shared(place));
}

// For the extents of ir/dim.h.
inline long long floor_div(long long a, long long b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

// The blocks that divide a piece of work, and this one's place among them.
struct Share {
  Index index;
  Index count;
};

inline Share whole_grid() { return {blockIdx.x, gridDim.x}; }
inline Share whole_cluster() { return {blockIdx.x % kClusterSize, kClusterSize}; }
inline Share this_block() { return {0, 1}; }

template <class Visit>
__forceinline__ void for_each_element(Share blocks, Index count, const Visit& visit) {
  for (Index i = blocks.index * kThreads + threadIdx.x; i < count; i += blocks.count * kThreads)
    visit(i);
}

template <class Read, class Put>
__forceinline__ void store_elements(Share blocks, Index count, const Read& read, const Put& put) {
  for_each_element(blocks, count, [&](Index i) { put(i, read(i)); });
}

// The value whose bytes are the low end of `bits`.
template <class T>
__forceinline__ T from_bits(unsigned long long bits) {
  T value;
  memcpy(&value, &bits, sizeof(T));
  return value;
}

// Waits for the kernel before this one, and lets the next one start on its own preparations.
inline void await_previous_kernel() {
  if constexpr (kArchitecture >= 90)
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
}

// The two halves of a barrier across the cluster, which is the block if there is no cluster.
inline void cluster_arrive() {
  if constexpr (kClusterSize > 1) asm volatile("barrier.cluster.arrive;" ::: "memory");
}

inline void cluster_wait() {
  if constexpr (kClusterSize > 1)
    asm volatile("barrier.cluster.wait;" ::: "memory");
  else
    __syncthreads();
}

// A block may be stored to only once it has started. The wait is also a barrier for the block.
inline void announce_start() {
  if constexpr (kClusterSize > 1) asm volatile("barrier.cluster.arrive.relaxed;");
}

inline void await_cluster_start() {
  if constexpr (kClusterSize > 1) cluster_wait();
  __syncthreads();
}

// With kPublishes, stores to the same place in the shared memory of every block of the cluster.
template <bool kPublishes, class T>
__forceinline__ void store(T* place, T value) {
  if constexpr (!kPublishes || kClusterSize == 1) {
    *place = value;
  } else {
#pragma unroll
    for (int rank = 0; rank < kClusterSize; ++rank)
      *static_cast<T*>(__cluster_map_shared_rank(place, rank)) = value;
  }
}

}  // namespace tael::gpu
