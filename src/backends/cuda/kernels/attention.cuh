#pragma once

// Multi-head attention. A block takes a tile of one row's queries for one head, and each of its
// warps kWarpQueries of them. The visible keys go by in spans, whose scores stay in shared memory.
// A row with more than one span has its scores computed three times: for their maximum, for the
// softmax's sum, and for the weights.

#include "attention_keys.cuh"
#include "linear.cuh"
#include "lines.cuh"

namespace tael::gpu {

// kSpan is a multiple of kThreads. Keys and values pass through shared memory kChunk at a time.
// kAligned says that every head of every operand starts on a quad.
template <AttentionForm kForm, int kRun, int kWarpQueries, int kSpan, int kChunk, bool kAligned>
class AttentionKernel
    : public AttentionOverTiles<AttentionKernel<kForm, kRun, kWarpQueries, kSpan, kChunk, kAligned>,
                                float, kForm> {
  using Base = AttentionOverTiles<AttentionKernel, float, kForm>;
  friend Base;

 public:
  using Base::Base;

 private:
  using Base::keys_, Base::queries_, Base::scale_, Base::values_;

  static constexpr int kWidth = kForm.width;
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
    KeyList<kForm, kSpan> list;
  };

  // The positions of this warp's queries, and the least and the greatest of the tile's.
  struct Positions {
    int of[kWarpQueries];
    int least;
    int most;
  };

  template <class Visit>
  static __forceinline__ void for_each_query(const Visit& visit) {
#pragma unroll
    for (int q = 0; q < kWarpQueries; ++q) visit(q);
  }

  // Starts copying the head at this column of token(0) to token(count - 1).
  template <class Token>
  static __forceinline__ void fetch(Operand<float> from, Index column, int count,
                                    const Token& token, Lines* to) {
    for_each_element(this_block(), count * kQuads, [&](Index i) {
      const float* const head = from.data + token(i / kQuads) * from.stride + column;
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

  template <class Tile>
  __forceinline__ void fetch_chunk(Operand<float> from, const Tile& tile, int first,
                                   int count) const {
    __syncthreads();
    fetch(
        from, tile.key_column(), min(count - first, kChunk),
        [&](Index j) { return tile.keys.first + shared_.list.places[first + j]; }, shared_.chunk);
  }

  template <class Tile>
  __forceinline__ bool needs_chunk(const Tile& tile, const Positions& at, int first,
                                   int count) const {
    const int* const keys = shared_.list.positions;
    return tile.takes_all_keys ||
           tile.bands_reach(at.least, at.most, keys[first], keys[min(first + kChunk, count) - 1]);
  }

  static __forceinline__ void await_chunk() {
    await_copies<0>();
    __syncthreads();
  }

  // A lane writes the scores of the keys that it later reads: those whose number is its own mod 32.
  template <class Tile>
  __forceinline__ void score_chunk(const Tile& tile, const Positions& at, int first,
                                   int count) const {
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
      for_each_query([&](int q) {
        const float score = totals[j][q] * scale_ + tile.key_bias(at.of[q], shared_.list, key);
        scores.of[q] = tile.with_score_bias(score, at.of[q], shared_.list.positions[key]);
      });
      shared_.scores[warp()][key] = scores;
    }
  }

  // Calls visit(q, score) for this lane's keys of the span that each query attends to, in order.
  template <class Tile, class Visit>
  __forceinline__ void for_each_score(const Tile& tile, const Positions& at, int count,
                                      const Visit& visit) const {
    for (int key = lane(); key < count; key += kWarpSize) {
      PerQuery scores = shared_.scores[warp()][key];
      for_each_query([&](int q) {
        if (tile.attends(at.of[q], shared_.list.positions[key])) visit(q, scores.of[q]);
      });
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

    // Makes room in the sums for up to 16 keys, which never straddle two runs.
    __forceinline__ void advance(int count) {
      if (keys % kRun == 0 && keys > 0) {
        for_each_result([&](int q, int c) {
          totals[q][c] += sums[q][c];
          sums[q][c] = 0.0F;
        });
      }
      keys += count;
    }

    // Adds those of the keys for which attends(q, key).
    template <class Attends>
    __forceinline__ void add(const PerQuery* weights, const Lines* values, int count,
                             const Attends& attends) {
#pragma unroll 4
      for (int key = 0; key < count; ++key) {
        const PerQuery weight = weights[key];
        const float* const value = &values[key][0].x;
        for_each_result([&](int q, int c) {
          if (attends(q, key))
            sums[q][c] =
                __fmaf_rn(weight.of[q], value[min(c * kWarpSize + lane(), kWidth - 1)], sums[q][c]);
        });
      }
    }
  };

  template <class Tile, class Put, class Await>
  __forceinline__ unsigned attend(const Tile& tile, unsigned wanted, const Put& put,
                                  const Await& await_inputs) {
    enum Pass { kMaximum, kSum, kMix };
    const TokenRange queries = tile.queries;
    const bool has_queries = warp() * kWarpQueries < queries.count;
    await_inputs();
    __syncthreads();
    fetch(
        queries_, tile.query_column(), queries.count, [&](Index j) { return queries.first + j; },
        shared_.queries);
    Positions at{.least = tile.query_position(0), .most = tile.query_position(kQueries)};
    for_each_query([&](int q) { at.of[q] = tile.query_position(warp() * kWarpQueries + q); });

    float largest[kWarpQueries];
    float sum[kWarpQueries] = {};
    for_each_query([&](int q) { largest[q] = -math::infinity<float>(); });
    Mixture mixture;
    unsigned with_key = 0;
    bool one_span = false;
    int count = 0;
#pragma unroll 1
    for (int pass = kMaximum; pass <= kMix; ++pass) {
      typename KeyList<kForm, kSpan>::Cursor cursor;
      bool is_last_span = true;
      do {
        if (!one_span) {
          count = shared_.list.list_next(tile, cursor);
          is_last_span = cursor.is_at_end(tile.keys);
          for (int first = 0; first < count; first += kChunk) {
            if (!needs_chunk(tile, at, first, count)) continue;
            fetch_chunk(keys_, tile, first, count);
            await_chunk();
            if (has_queries) score_chunk(tile, at, first, count);
          }
          one_span = is_last_span && cursor.scanned <= kSpan;
          if (one_span || pass == kMix) fetch_chunk(values_, tile, 0, count);
        }

        const int own = has_queries ? count : 0;
        if (pass == kMaximum) {
          for_each_score(tile, at, own, [&](int q, float score) {
            largest[q] = math::maximum(largest[q], score);
            with_key |= 1U << q;
          });
        } else if (pass == kSum || !one_span) {
          for_each_score(tile, at, own, [&](int q, float& score) {
            score = math::exp(score - largest[q]);
            if (pass == kSum) sum[q] += score;
          });
        }
        if (pass == kMix) {
          for_each_score(tile, at, own, [&](int q, float& score) {
            const bool dropped =
                kForm.keyless == Keyless::AllKeysWithoutNan && math::is_nan(sum[q]);
            score = dropped ? 0 : score / sum[q];
          });
          mix(tile, at, count, has_queries, mixture);
        }
      } while (!is_last_span);

      for_each_query([&](int q) {
        if (pass == kMaximum)
          largest[q] = fold_lanes(largest[q], [](float a, float b) { return math::maximum(a, b); });
        if (pass == kSum) sum[q] = fold_lanes(sum[q], [](float a, float b) { return a + b; });
      });
    }
    await_copies<0>();

    with_key = fold_lanes(with_key, [](unsigned a, unsigned b) { return a | b; });
    unsigned left = 0;
    Mixture::for_each_result([&](int q, int c) {
      const Index query = warp() * kWarpQueries + q;
      const int part = c * kWarpSize + lane();
      if (query >= queries.count || part >= kWidth || (wanted >> q & 1) == 0) return;
      const float result = mixture.totals[q][c] + mixture.sums[q][c];
      if (Base::is_left(tile, (with_key >> q & 1) != 0))
        left |= 1U << q;
      else
        put(tile.first_result(query) + part, kForm.has_band() ? result + 0.0F : result);
    });
    return left;
  }

  // The span's first chunk of values is already on its way.
  template <class Tile>
  __forceinline__ void mix(const Tile& tile, const Positions& at, int count, bool has_queries,
                           Mixture& mixture) const {
    for (int first = 0; first < count; first += kChunk) {
      const bool needed = needs_chunk(tile, at, first, count);
      if (first > 0 && needed) fetch_chunk(values_, tile, first, count);
      await_chunk();
      const int end = has_queries ? min(count - first, kChunk) : 0;
      for (int key = 0; key < end; key += 16) {
        mixture.advance(min(end - key, 16));
        if (!needed) continue;
        const int* const positions = shared_.list.positions + first + key;
        mixture.add(shared_.scores[warp()] + first + key, shared_.chunk + key, min(end - key, 16),
                    [&](int q, int j) { return tile.attends(at.of[q], positions[j]); });
      }
    }
  }

  Shared& shared_ = *static_cast<Shared*>(Base::scratch_);
};

}  // namespace tael::gpu
