#pragma once

// A barrier in shared memory, from sm_90 on. Each of its phases ends when so many threads have
// arrived and all the bytes that they announced have landed.

#include "common.cuh"

namespace tael::gpu {

// Puts bulk copies and the steps of warpgroups after the plain accesses to shared memory that this
// thread has made or waited for. It also waits for the thread's own copies.
inline void fence_plain_accesses() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// The driver's description of a matrix in global memory, and of the boxes to copy from it.
struct alignas(64) TensorMap {
  unsigned char bytes[128];
};

// Dense rows of a product's x for the copy engine, in boxes of one panel of one tile.
struct MappedRows {
  const TensorMap& map;
};

// Spares the first copy its wait for the map.
inline void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

class alignas(8) Barrier {
 public:
  void open(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }

  void arrive() { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address()) : "memory"); }
  void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes)
                 : "memory");
  }
  // Arrives once the copies that this thread has started are done.
  void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address()) : "memory");
  }

  // Has the copy engine bring so many bytes, a multiple of 16, to each of the cluster's first
  // kBlocks blocks, or to this one alone. An arrival in each must announce them.
  template <int kBlocks = 1>
  __forceinline__ void copy(void* shared, const void* global, int bytes) {
    if constexpr (kBlocks == 1) {
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, "
          "[%3];" ::"r"(shared_address(shared)),
          "l"(global), "r"(bytes), "r"(address())
          : "memory");
    } else {
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
          "[%0], [%1], %2, [%3], %4;" ::"r"(shared_address(shared)),
          "l"(global), "r"(bytes), "r"(address()),
          "h"(static_cast<unsigned short>((1 << kBlocks) - 1))
          : "memory");
    }
  }

  // The same for one block and the box of a matrix that starts at this column and row.
  __forceinline__ void copy_box(void* shared, const TensorMap& matrix, int column, int row) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
        "[%1, {%2, %3}], [%4];" ::"r"(shared_address(shared)),
        "l"(&matrix), "r"(column), "r"(row), "r"(address())
        : "memory");
  }

  // Waits for the end of this phase, which must be the present one or the one before.
  void await(unsigned phase) {
    for (int ended = 0; ended == 0;) {
      asm volatile(
          "{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
          : "=r"(ended)
          : "r"(address()), "r"(phase % 2)
          : "memory");
    }
  }

  unsigned address() const { return shared_address(&state_); }

 private:
  unsigned long long state_;
};

}  // namespace tael::gpu
