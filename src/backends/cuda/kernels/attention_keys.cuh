#pragma once

// What the two kernels for attention share: who takes which queries, and which keys they see.

#include "common.cuh"

namespace tael::gpu {

constexpr float kMaskedBias = -10000;  // As in ops/attention.h.

struct TokenRange {
  Index first;
  Index count;
};

// A dense matrix with a line for each token, from the column of its first head on.
template <class Element>
struct Operand {
  const Element* data;
  Index stride;
};

// A span of up to kThreads of a row's keys that are not masked, in shared memory.
struct VisibleKeys {
  // How far the search has come.
  struct Cursor {
    Index scanned = 0;
    int listed = 0;  // Any beyond a span belong to the next.

    bool is_at_end(TokenRange keys) const { return listed <= kThreads && scanned >= keys.count; }
  };

  unsigned places[2 * kThreads];  // Among the row's keys.
  float biases[2 * kThreads];
  int warp_counts[kThreads / kWarpSize];

  // Lists the next span, and returns how many keys it has. Begins with a barrier.
  template <class Bias>
  __forceinline__ int list_next(TokenRange keys, const Bias& bias, Cursor& cursor) {
    __syncthreads();
    cursor.listed = max(cursor.listed - kThreads, 0);
    if (static_cast<int>(threadIdx.x) < cursor.listed) {
      places[threadIdx.x] = places[kThreads + threadIdx.x];
      biases[threadIdx.x] = biases[kThreads + threadIdx.x];
    }
    for (; cursor.listed < kThreads && cursor.scanned < keys.count; cursor.scanned += kThreads) {
      const Index place = cursor.scanned + threadIdx.x;
      const float value = place < keys.count ? bias(keys.first + place) : kMaskedBias;
      const bool visible = !(value <= kMaskedBias);
      const unsigned votes = __ballot_sync(0xFFFFFFFF, visible);
      warp_counts[warp()] = __popc(votes);
      __syncthreads();
      int position = cursor.listed + __popc(votes & ((1U << lane()) - 1));
#pragma unroll
      for (int other = 0; other < kThreads / kWarpSize; ++other) {
        position += other < warp() ? warp_counts[other] : 0;
        cursor.listed += warp_counts[other];
      }
      if (visible) {
        places[position] = place;
        biases[position] = value;
      }
      __syncthreads();
    }
    __syncthreads();
    return min(cursor.listed, kThreads);
  }
};

// The base of both kernels. A Kernel has kQueries, and attend(queries, keys, bias, put), which
// takes up to that many queries of one row for the head that starts at column_.
template <class Kernel, class Element, int kHeads, int kWidth>
class AttentionOverTiles {
 public:
  __forceinline__ AttentionOverTiles(Operand<Element> queries, Operand<Element> keys,
                                     Operand<Element> values, float scale, void* scratch)
      : queries_(queries), keys_(keys), values_(values), scale_(scale), scratch_(scratch) {}

  // Each row and head has as many blocks as the grid allows. Those for later tiles come first, as
  // only the longest rows have any, and those take longest.
  template <class QueryRange, class KeyRange, class Bias, class Put>
  __forceinline__ void run(Share blocks, Index rows, const QueryRange& queries_of,
                           const KeyRange& keys_of, const Bias& bias, const Put& put) {
    constexpr Index kQueries = Kernel::kQueries;
    const Index slots = max(blocks.count / kHeads / max(rows, Index{1}), Index{1});
    for (Index item = blocks.index; item < slots * rows * kHeads; item += blocks.count) {
      const Index row = item / kHeads % rows;
      const TokenRange queries = queries_of(row);
      const TokenRange keys = keys_of(row);
      column_ = item % kHeads * kWidth;
      for (Index done = (slots - 1 - item / kHeads / rows) * kQueries; done < queries.count;
           done += slots * kQueries) {
        static_cast<Kernel*>(this)->attend(
            {queries.first + done, min(queries.count - done, kQueries)}, keys, bias, put);
      }
    }
  }

 protected:
  const Operand<Element> queries_;
  const Operand<Element> keys_;
  const Operand<Element> values_;
  const float scale_;
  void* const scratch_;
  Index column_ = 0;
};

}  // namespace tael::gpu
