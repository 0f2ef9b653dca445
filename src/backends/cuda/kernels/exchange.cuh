#pragma once

// How the blocks of a cluster give one another results. A block knows how many bytes are due and
// waits for those, which spares the fence that a barrier across the cluster would need. Without a
// cluster, all of this is plain stores and __syncthreads.

#include "barrier.cuh"
#include "protocol.h"

namespace tael::gpu {

// A block may be stored to only once it has made its Exchanges. The wait is also a barrier for the
// block.
inline void announce_start() {
  if constexpr (kClusterSize > 1)
    asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::
                     : "memory");
}

inline void await_cluster_start() {
  if constexpr (kClusterSize > 1) asm volatile("barrier.cluster.wait;" ::: "memory");
  __syncthreads();
}

// In each round, the blocks between them publish kBytes and each awaits them. None may publish
// until all have awaited the round before.
template <int kBytes>
class Exchange {
 public:
  // Takes kExchangeBytes of shared memory.
  __forceinline__ explicit Exchange(void* shared) : shared_(*static_cast<Shared*>(shared)) {
    if constexpr (kClusterSize > 1) {
      if (threadIdx.x != 0) return;
      shared_.barrier.open(1);
      shared_.barrier.arrive_expecting(kBytes);
    }
  }

  // Stores to this place in every block.
  template <class T>
    requires(sizeof(T) == 4 || sizeof(T) == 16)
  __forceinline__ void publish(T* place, T value) const {
    if constexpr (kClusterSize == 1) {
      *place = value;
    } else {
      unrolled<kClusterSize>([&](int rank) { publish_to(rank, place, value); });
    }
  }

  // The part of that for one block of a cluster.
  template <class T>
  __forceinline__ void publish_to(int rank, T* place, T value) const {
    Pack<unsigned, sizeof(T) / 4> words;
    memcpy(&words, &value, sizeof value);
    send(in_block(shared_address(place), rank), words, in_block(shared_.barrier.address(), rank));
  }

  // Publishes 4 bytes for the block, which say only that its first thread has come this far.
  __forceinline__ void check_in() const {
    if (kClusterSize > 1 && threadIdx.x == 0) publish(&shared_.unread, 0U);
  }

  __forceinline__ void await() {
    if constexpr (kClusterSize == 1) {
      __syncthreads();
    } else {
      shared_.barrier.await(round_++);
      if (threadIdx.x == 0) shared_.barrier.arrive_expecting(kBytes);
    }
  }

 private:
  struct Shared {
    Barrier barrier;
    unsigned unread;
  };
  static_assert(sizeof(Shared) == kExchangeBytes);

  static unsigned in_block(unsigned address, int rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
  }

  static void send(unsigned to, Pack<unsigned, 1> words, unsigned barrier) {
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(to),
        "r"(words.at[0]), "r"(barrier)
        : "memory");
  }

  static void send(unsigned to, Pack<unsigned, 4> words, unsigned barrier) {
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, "
        "[%5];" ::"r"(to),
        "r"(words.at[0]), "r"(words.at[1]), "r"(words.at[2]), "r"(words.at[3]), "r"(barrier)
        : "memory");
  }

  Shared& shared_;
  unsigned round_ = 0;
};

}  // namespace tael::gpu
