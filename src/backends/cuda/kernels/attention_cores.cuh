#pragma once

// Attention in float16 or bfloat16, on the tensor cores. A warp takes 16 queries. The listed keys
// go by in blocks of 64, each of which rescales the sums so far, so padding changes no bit.
//
// A block's values are mixed in one turn late, so that Hopper's tensor cores do that while the
// threads weigh the next block's scores.

#include "attention_keys.cuh"
#include "attention_products.cuh"
#include "linear.cuh"

namespace tael::gpu {

// Every head of every operand starts on a multiple of 16 bytes, and its width is a multiple of 8.
// Products is one of the classes of attention_products.cuh.
//
// A block of 128 threads has two queries for each lane. On Hopper it may instead have 256, with one
// each: half of every product is then dropped, but a tile is done much sooner.
template <class Element, AttentionForm kForm, template <class, int> class ProductsOf>
class AttentionByCores
    : public AttentionOverTiles<AttentionByCores<Element, kForm, ProductsOf>, Element, kForm> {
  using Base = AttentionOverTiles<AttentionByCores, Element, kForm>;
  friend Base;

 public:
  using Base::Base;

 private:
  using Base::keys_, Base::queries_, Base::scale_, Base::values_;
  using Products = ProductsOf<Element, kForm.width>;
  using Head = typename Products::Head;

  static constexpr int kQueries = 64;
  static constexpr int kLaneQueries = 256 / kThreads;
  static constexpr int kRealUnits = kForm.width / 8;
  static constexpr int kUnits = 2 * ceil_div(kForm.width, 16);

  // A block of keys is fetched while the one before is used, where copies can run meanwhile. The
  // larger block of threads has its multiprocessor to itself, and fetches a whole span at once.
  static constexpr int kSpanBlocks = 8;
  static constexpr bool kHoldsSpan = kLaneQueries == 1;
  static constexpr int kBuffers = kHoldsSpan ? kSpanBlocks : kArchitecture >= 80 ? 2 : 1;
  using List = KeyList<kForm, kSpanBlocks * kBlockKeys>;

  struct Shared {
    Head queries[kQueries];
    Head keys[kBuffers][kBlockKeys];
    Head values[kBuffers][kBlockKeys];
    List list;
  };

  // A lane has up to two queries, 8 apart, and its share of each one's sums: see add_step.
  struct Mixture {
    int positions[2];
    bool has_key[2] = {};
    float largest[2] = {-math::infinity<float>(), -math::infinity<float>()};
    float total[2] = {};
    typename Products::Sums sums = {};
    // Of the block that has been weighed, and is yet to be mixed in.
    float shrink[2];
    Weights weights;
  };

  static unsigned buffer_of(unsigned block) { return block % kBuffers; }
  static Index own_query(int q) { return 16 * (warp() % 4) + 8 * (q + warp() / 4) + lane() / 4; }

  // Over the four lanes that share a query.
  template <class Combine>
  static __forceinline__ float fold_quad(float value, const Combine& combine) {
    value = combine(value, __shfl_xor_sync(0xFFFFFFFF, value, 1));
    return combine(value, __shfl_xor_sync(0xFFFFFFFF, value, 2));
  }

  // Starts copying a head of 64 tokens. place(line) counts them from `first`, or is kNoPlace for a
  // line of zeros. The units past the head's width become zeros too.
  template <class Place>
  static __forceinline__ void fetch_lines(Operand<Element> from, Index first, Index column,
                                          const Place& place, Head* to) {
    constexpr int kLineThreads = kUnits <= 2 ? 2 : kUnits <= 4 ? 4 : kUnits <= 8 ? 8 : 16;
    constexpr int kLineStep =
        kThreads / kLineThreads < kBlockKeys ? kThreads / kLineThreads : kBlockKeys;
    static_assert(kQueries == kBlockKeys && kLineStep % 8 == 0);
    const int line = threadIdx.x / kLineThreads;
    const int unit = threadIdx.x % kLineThreads;
    if (unit >= kUnits || line >= kBlockKeys) return;
    const Element* const own = from.data + (first * from.stride + column + 8 * unit);
    int tokens[kBlockKeys / kLineStep];
    unrolled<kBlockKeys / kLineStep>(
        [&](int turn) { tokens[turn] = place(line + turn * kLineStep); });
    unrolled<kBlockKeys / kLineStep>([&](int turn) {
      const int token = tokens[turn];
      start_copy(Products::unit(to + turn * kLineStep, line, unit),
                 reinterpret_cast<const uint4*>(own + token * static_cast<long long>(from.stride)),
                 token != kNoPlace && unit < kRealUnits);
    });
  }

  template <class Tile>
  __forceinline__ void fetch_block(Operand<Element> from, const Tile& tile, int block,
                                   Head (&to)[kBuffers][kBlockKeys]) const {
    const int* const places = shared_.list.places + block * kBlockKeys;
    fetch_lines(
        from, tile.keys.first, tile.key_column(), [&](int line) { return places[line]; },
        to[buffer_of(block)]);
  }

  // Calls visit(key, score) for this lane's share of the scores of its query q.
  template <class Visit>
  static __forceinline__ void each_score(Scores& scores, int q, const Visit& visit) {
    unrolled<kBlockKeys / 4>([&](int i) {
      visit(i / 2 * 8 + lane() % 4 * 2 + i % 2, scores[i / 2 * 4 + 2 * q + i % 2]);
    });
  }

  // Scales the products and adds the biases. A key that a query does not attend to gets -infinity.
  template <class Tile>
  __forceinline__ void finish_scores(const Tile& tile, int first, Scores& scores,
                                     Mixture& mixture) const {
    const List& list = shared_.list;
    const auto finish = [&](int q, int slot, float score, float bias) {
      return tile.with_score_bias(__fmaf_rn(score, scale_, bias), mixture.positions[q],
                                  list.positions[slot]);
    };
    // Most blocks are in the bands of all of a warp's queries.
    if (!kForm.has_band() ||
        __all_sync(0xFFFFFFFF,
                   tile.in_band(mixture.positions[0], list.positions[first + kBlockKeys - 1]) &&
                       tile.in_band(mixture.positions[kLaneQueries - 1], list.positions[first]))) {
      unrolled<kLaneQueries>([&](int q) {
        mixture.has_key[q] = true;
        each_score(scores, q, [&](int key, float& score) {
          score = finish(q, first + key, score, list.biases[first + key]);
        });
      });
      return;
    }
    unrolled<kLaneQueries>([&](int q) {
      each_score(scores, q, [&](int key, float& score) {
        const int slot = first + key;
        if (tile.takes_all_keys && list.places[slot] == kNoPlace) {
          score = -math::infinity<float>();
          return;
        }
        const bool attends = tile.attends(mixture.positions[q], list.positions[slot]);
        const float finished =
            finish(q, slot, score, tile.key_bias(mixture.positions[q], list, slot));
        mixture.has_key[q] |= attends;
        score = attends ? finished : -math::infinity<float>();
      });
    });
  }

  // Turns finished scores into weights, which are relative to the largest score so far.
  static __forceinline__ void weigh(Scores& scores, Mixture& mixture) {
    float largest[2] = {mixture.largest[0], mixture.largest[1]};
    unrolled<kLaneQueries>([&](int q) {
      each_score(scores, q, [&](int, float score) { largest[q] = fmaxf(largest[q], score); });
    });
    unrolled<kLaneQueries>([&](int q) {
      largest[q] = fold_quad(largest[q], [](float a, float b) { return fmaxf(a, b); });
    });
    unrolled<kLaneQueries>([&](int q) {
      // A query may have had no key yet.
      const float base = largest[q] == -math::infinity<float>() ? 0 : largest[q];
      mixture.shrink[q] = quick_exp(mixture.largest[q] - base);
      mixture.largest[q] = largest[q];
      mixture.total[q] *= mixture.shrink[q];
      each_score(scores, q,
                 [&](int, float& score) { mixture.total[q] += score = quick_exp(score - base); });
    });
  }

  static __forceinline__ void narrow_weights(const Scores& scores, Weights& weights) {
    unrolled<kBlockKeys / 16>([&](int group) {
      const auto pair = [&](int at) {
        return narrow_pair<Element>(scores[8 * group + at], scores[8 * group + at + 1]);
      };
      weights[group] = {pair(0), kLaneQueries == 2 ? pair(2) : 0, pair(4),
                        kLaneQueries == 2 ? pair(6) : 0};
    });
  }

  __forceinline__ void start_mix(int block, int count, Mixture& mixture) const {
    unrolled<4 * kRealUnits>([&](int i) {
      if (i / 2 % 2 < kLaneQueries) mixture.sums[i] *= mixture.shrink[i / 2 % 2];
    });
    Products::start_mix(mixture.weights, shared_.values[buffer_of(block)],
                        count - block * kBlockKeys, mixture.sums);
  }

  struct Blocks {
    int begin;
    int end;
  };

  // Those blocks of a span of so many keys that the bands of the tile's queries reach.
  template <class Tile>
  __forceinline__ Blocks find_blocks(const Tile& tile, int least, int most, int count) const {
    if (!kForm.has_band() || tile.takes_all_keys) return {0, ceil_div(count, kBlockKeys)};
    const int* const positions = shared_.list.positions + lane() * kBlockKeys;
    const unsigned reached = __ballot_sync(
        0xFFFFFFFF, lane() * kBlockKeys < count &&
                        tile.bands_reach(least, most, positions[0], positions[kBlockKeys - 1]));
    return {max(__ffs(reached) - 1, 0), kWarpSize - __clz(reached)};
  }

  template <class Tile>
  __forceinline__ void add_span(const Tile& tile, Blocks blocks, int count,
                                Mixture& mixture) const {
    const bool has_queries = Products::kTeamQueries == kQueries || 16 * warp() < tile.queries.count;
    Head* const queries = shared_.queries + (kLaneQueries == 1 ? 8 * warpgroup() : 0);
    const auto await_operands = [] {
      commit_copies();
      await_copies<0>();
      Products::await_operands();
    };
    // The mixing is awaited only here, or the compiler would put that before the weighing.
    Scores scores = {};
    const auto end_turn = [&] {
      Products::template await<0>(mixture.sums);
      narrow_weights(scores, mixture.weights);
      if constexpr (!kHoldsSpan) await_operands();
    };
    const auto fetch_next = [&](int block) {
      fetch_block(values_, tile, block, shared_.values);
      if (block + 1 < blocks.end) fetch_block(keys_, tile, block + 1, shared_.keys);
    };

    fetch_block(keys_, tile, blocks.begin, shared_.keys);
    if constexpr (kHoldsSpan) {
#pragma unroll 1
      for (int block = blocks.begin; block < blocks.end; ++block) fetch_next(block);
      await_operands();
    }
#pragma unroll 1
    for (int block = blocks.begin; block < blocks.end; ++block) {
      end_turn();
      for (float& score : scores) score = 0;
      if (has_queries)
        Products::start_scores(queries, shared_.keys[buffer_of(block)], count - block * kBlockKeys,
                               scores);
      if constexpr (kBuffers == 2) fetch_next(block);
      if (has_queries) {
        if (block > blocks.begin) {
          start_mix(block - 1, count, mixture);
          Products::template await<1>(scores);
        } else {
          Products::template await<0>(scores);
        }
        finish_scores(tile, block * kBlockKeys, scores, mixture);
        weigh(scores, mixture);
      }
      if constexpr (kBuffers == 1) {
        __syncthreads();
        fetch_next(block);
      }
    }
    end_turn();
    if (!has_queries) return;
    start_mix(blocks.end - 1, count, mixture);
    Products::template await<0>(mixture.sums);
  }

  template <class Tile, class Put, class Await>
  __forceinline__ unsigned attend(const Tile& tile, unsigned wanted, const Put& put,
                                  const Await& await_inputs) const {
    Mixture mixture{
        {tile.query_position(own_query(0)), tile.query_position(own_query(kLaneQueries - 1))}};
    const int least = tile.query_position(0);
    const int most = tile.query_position(kQueries);
    bool has_fetched_queries = false;
    typename List::Cursor cursor;
    do {
      const int count = shared_.list.list_next(tile, cursor);
      const Blocks blocks = find_blocks(tile, least, most, count);
      await_inputs();
      if (blocks.begin == blocks.end) continue;
      if (!has_fetched_queries) {
        fetch_lines(
            queries_, tile.queries.first, tile.query_column(),
            [&](int line) { return line < tile.queries.count ? line : kNoPlace; }, shared_.queries);
      }
      has_fetched_queries = true;
      add_span(tile, blocks, count, mixture);
    } while (!cursor.is_at_end(tile.keys));
    return put_results(tile, wanted, mixture, put);
  }

  template <class Tile, class Put>
  static __forceinline__ unsigned put_results(const Tile& tile, unsigned wanted,
                                              const Mixture& mixture, const Put& put) {
    unsigned left = 0;
    unrolled<kLaneQueries>([&](int q) {
      const float total = fold_quad(mixture.total[q], [](float a, float b) { return a + b; });
      const bool has_key =
          (__ballot_sync(0xFFFFFFFF, mixture.has_key[q]) >> lane() / 4 * 4 & 15) != 0;
      if (own_query(q) >= tile.queries.count || (wanted >> q & 1) == 0) return;
      if (Base::is_left(tile, has_key)) {
        left |= 1U << q;
        return;
      }
      // Scores that are all -infinity have a total of 0, and give NaN.
      const bool gives_zeros =
          !has_key || (kForm.keyless == Keyless::AllKeysWithoutNan && !(total > 0));
      const float factor = 1 / total;
      const Index first = tile.first_result(own_query(q)) + lane() % 4 * 2;
      unrolled<kRealUnits>([&](int unit) {
        const float* const pair = mixture.sums + 4 * unit + 2 * q;
        put(first + 8 * unit,
            gives_zeros ? Pack<float, 2>{} : Pack<float, 2>{pair[0] * factor, pair[1] * factor});
      });
    });
    return left;
  }

  Shared& shared_ = *static_cast<Shared*>(Base::scratch_);
};

}  // namespace tael::gpu
