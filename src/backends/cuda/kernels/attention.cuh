#pragma once

// Multi-head attention. A block takes a tile of one row's queries for one head, and each of its
// warps kWarpQueries of them. The visible keys go by in spans, whose scores stay in shared memory.
// A row with more than one span has its scores computed three times: for their maximum, for the
// softmax's sum, and for the weights.

#include "attention_keys.cuh"
#include "linear.cuh"
#include "lines.cuh"

namespace tael::gpu {

// Keys and values pass through shared memory kChunk at a time. kAligned says that every head of
// every operand starts on a quad.
template <int kHeads, int kWidth, int kRun, int kWarpQueries, int kChunk, bool kAligned>
class AttentionKernel : public AttentionOverTiles<
                            AttentionKernel<kHeads, kWidth, kRun, kWarpQueries, kChunk, kAligned>,
                            float, kHeads, kWidth> {
  using Base = AttentionOverTiles<AttentionKernel, float, kHeads, kWidth>;
  friend Base;

 public:
  using Base::Base;

 private:
  using Base::column_, Base::keys_, Base::queries_, Base::scale_, Base::values_;

  static constexpr int kSpan = kThreads;
  static constexpr int kWarps = kThreads / kWarpSize;
  static constexpr int kQueries = kWarps * kWarpQueries;
  static constexpr int kQuads = ceil_div(kWidth, 4);
  static constexpr int kLaneKeys = kChunk / kWarpSize;
  static constexpr int kLaneColumns = ceil_div(kWidth, kWarpSize);

  struct alignas(4 * kWarpQueries) PerQuery {
    float of[kWarpQueries];
  };
  using Lines = float4[kQuads | 1];
  using Results = float[kWarpQueries][kLaneColumns];

  struct Shared {
    Lines queries[kQueries];
    Lines chunk[kChunk];
    PerQuery scores[kWarps][kSpan];
    VisibleKeys visible;
  };

  template <class Visit>
  static __forceinline__ void for_each_query(const Visit& visit) {
#pragma unroll
    for (int q = 0; q < kWarpQueries; ++q) visit(q);
  }

  // Starts copying this head of token(0) to token(count - 1).
  template <class Token>
  __forceinline__ void fetch(Operand<float> from, int count, const Token& token, Lines* to) const {
    for_each_element(this_block(), count * kQuads, [&](Index i) {
      const float* const head = from.data + token(i / kQuads) * from.stride + column_;
      float4* const quad = &to[i / kQuads][i % kQuads];
      if constexpr (kAligned) {
        start_copy(quad, reinterpret_cast<const float4*>(head) + i % kQuads);
      } else {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const int k = i % kQuads * 4 + j;
          start_copy(&quad->x + j, head + min(k, kWidth - 1), k < kWidth);
        }
      }
    });
    commit_copies();
  }

  __forceinline__ void fetch_chunk(Operand<float> from, Index first_key, int first,
                                   int count) const {
    __syncthreads();
    fetch(
        from, min(count - first, kChunk),
        [&](Index j) { return first_key + shared_.visible.places[first + j]; }, shared_.chunk);
  }

  static __forceinline__ void await_chunk() {
    await_copies<0>();
    __syncthreads();
  }

  // A lane writes the scores of the keys that it later reads: those whose number is its own mod 32.
  __forceinline__ void score_chunk(int first, int count) const {
    float totals[kLaneKeys][kWarpQueries] = {};
#pragma unroll
    for (int run = 0; run < kQuads; run += kRun / 4) {
      float sums[kLaneKeys][kWarpQueries] = {};
#pragma unroll 8
      for (int quad = run; quad < min(run + kRun / 4, kQuads); ++quad) {
#pragma unroll
        for (int j = 0; j < kLaneKeys; ++j) {
          const float4 key = shared_.chunk[j * kWarpSize + lane()][quad];
          for_each_query([&](int q) {
            sums[j][q] =
                add_products(shared_.queries[warp() * kWarpQueries + q][quad], key, sums[j][q]);
          });
        }
      }
      // The sign of a score of zero is lost in the softmax, so totals may start at +0.
#pragma unroll
      for (int j = 0; j < kLaneKeys; ++j)
        for_each_query([&](int q) { totals[j][q] += sums[j][q]; });
    }
#pragma unroll
    for (int j = 0; j < kLaneKeys; ++j) {
      const int key = first + j * kWarpSize + lane();
      if (key >= count) break;
      PerQuery scores;
      for_each_query(
          [&](int q) { scores.of[q] = totals[j][q] * scale_ + shared_.visible.biases[key]; });
      shared_.scores[warp()][key] = scores;
    }
  }

  // Calls visit(q, score) for this lane's keys of the span, in order.
  template <class Visit>
  __forceinline__ void for_each_score(int count, const Visit& visit) const {
    for (int key = lane(); key < count; key += kWarpSize) {
      PerQuery scores = shared_.scores[warp()][key];
      for_each_query([&](int q) { visit(q, scores.of[q]); });
      shared_.scores[warp()][key] = scores;
    }
  }

  // The weighted sum of the values so far.
  struct Mixture {
    Results totals;
    Results sums = {};
    Index keys = 0;

    __forceinline__ Mixture() {
      for_each_result([&](int q, int c) { totals[q][c] = -0.0F; });
    }

    template <class Visit>
    static __forceinline__ void for_each_result(const Visit& visit) {
#pragma unroll
      for (int c = 0; c < kLaneColumns; ++c) for_each_query([&](int q) { visit(q, c); });
    }

    // Takes up to 16 keys, which never straddle two runs.
    __forceinline__ void add(const PerQuery* weights, const Lines* values, int count) {
      if (keys % kRun == 0 && keys > 0) {
        for_each_result([&](int q, int c) {
          totals[q][c] += sums[q][c];
          sums[q][c] = 0.0F;
        });
      }
      keys += count;
#pragma unroll 4
      for (int key = 0; key < count; ++key) {
        const PerQuery weight = weights[key];
        const float* const value = &values[key][0].x;
        for_each_result([&](int q, int c) {
          sums[q][c] =
              __fmaf_rn(weight.of[q], value[min(c * kWarpSize + lane(), kWidth - 1)], sums[q][c]);
        });
      }
    }
  };

  template <class Bias, class Put>
  __forceinline__ void attend(TokenRange queries, TokenRange keys, const Bias& bias,
                              const Put& put) {
    enum Pass { kMaximum, kSum, kMix };
    const bool has_queries = warp() * kWarpQueries < queries.count;
    __syncthreads();
    fetch(queries_, queries.count, [&](Index j) { return queries.first + j; }, shared_.queries);

    float largest[kWarpQueries];
    float sum[kWarpQueries] = {};
    for_each_query([&](int q) { largest[q] = -math::infinity<float>(); });
    Mixture mixture;
    bool one_span = false;
    int count = 0;
#pragma unroll 1
    for (int pass = kMaximum; pass <= kMix; ++pass) {
      VisibleKeys::Cursor cursor;
      bool is_last_span = true;
      do {
        if (!one_span) {
          count = shared_.visible.list_next(keys, bias, cursor);
          is_last_span = cursor.is_at_end(keys);
          for (int first = 0; first < count; first += kChunk) {
            fetch_chunk(keys_, keys.first, first, count);
            await_chunk();
            if (has_queries) score_chunk(first, count);
          }
          one_span = is_last_span && cursor.scanned <= kThreads;
          if (one_span || pass == kMix) fetch_chunk(values_, keys.first, 0, count);
        }

        const int own = has_queries ? count : 0;
        if (pass == kMaximum) {
          for_each_score(
              own, [&](int q, float score) { largest[q] = math::maximum(largest[q], score); });
        } else if (pass == kSum || !one_span) {
          for_each_score(own, [&](int q, float& score) {
            score = math::exp(score - largest[q]);
            if (pass == kSum) sum[q] += score;
          });
        }
        if (pass == kMix) {
          for_each_score(own, [&](int q, float& score) { score /= sum[q]; });
          mix(keys.first, count, has_queries, mixture);
        }
      } while (!is_last_span);

      for_each_query([&](int q) {
        if (pass == kMaximum)
          largest[q] = fold_lanes(largest[q], [](float a, float b) { return math::maximum(a, b); });
        if (pass == kSum) sum[q] = fold_lanes(sum[q], [](float a, float b) { return a + b; });
      });
    }
    await_copies<0>();

    Mixture::for_each_result([&](int q, int c) {
      const Index query = warp() * kWarpQueries + q;
      const int part = c * kWarpSize + lane();
      if (query < queries.count && part < kWidth) {
        put((queries.first + query) * (kHeads * kWidth) + column_ + part,
            mixture.totals[q][c] + mixture.sums[q][c]);
      }
    });
  }

  // The span's first chunk of values is already on its way.
  __forceinline__ void mix(Index first_key, int count, bool has_queries, Mixture& mixture) const {
    for (int first = 0; first < count; first += kChunk) {
      if (first > 0) fetch_chunk(values_, first_key, first, count);
      await_chunk();
      const int end = has_queries ? min(count - first, kChunk) : 0;
      for (int key = 0; key < end; key += 16)
        mixture.add(shared_.scores[warp()] + first + key, shared_.chunk + key, min(end - key, 16));
    }
  }

  Shared& shared_ = *static_cast<Shared*>(Base::scratch_);
};

}  // namespace tael::gpu
