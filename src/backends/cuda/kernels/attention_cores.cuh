#pragma once

// Attention in float16 or bfloat16, on the tensor cores. A warp takes 16 queries. The listed keys
// go by in blocks of 64, each of which rescales the sums so far, so padding changes no bit.
//
// A block's values are mixed in one turn late, so that Hopper's tensor cores do that while the
// threads weigh the next block's scores.

#include "attention_products.cuh"
#include "attention_weights.cuh"

namespace tael::gpu {

// Every head of every operand starts on a multiple of 16 bytes, and its width is a multiple of 8.
// Products is one of the classes of attention_products.cuh.
//
// A block of 128 threads has two queries for each lane. On Hopper it may instead have 256, with one
// each: half of every product is then dropped, but a tile is done much sooner.
//
// A lane adds up its weights a group of 16 keys at a time, which lets attention_teams.cuh divide
// the groups among warps. Without kAddsGroups it adds them one by one, as release 0.1.0 did.
template <class Element, AttentionForm kForm, template <class, int> class ProductsOf,
          bool kAddsGroups>
class AttentionByCores
    : public AttentionOverTiles<AttentionByCores<Element, kForm, ProductsOf, kAddsGroups>, Element,
                                kForm> {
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

  // A block of keys is fetched while the one before is used, where copies can run meanwhile. The
  // larger block of threads has its multiprocessor to itself, and fetches a whole span at once.
  static constexpr bool kHoldsSpan = kLaneQueries == 1;
  static constexpr int kBuffers = kHoldsSpan ? kSpanKeys / kBlockKeys : kArchitecture >= 80 ? 2 : 1;
  using List = KeyList<kForm, kSpanKeys>;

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

  // Starts copying a head of 64 tokens, as HeadCopier describes.
  template <class Place>
  static __forceinline__ void fetch_lines(Operand<Element> from, Index first, Index column,
                                          const Place& place, Head* to) {
    static_assert(kQueries == kBlockKeys);
    HeadCopier<kForm.width, kBlockKeys>(from, first, column, place)
        .start([&](int base, int line, int unit) { return Products::unit(to + base, line, unit); });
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
    unrolled<kBlockKeys / 4>([&](int i) { visit(key_of_score(i), scores[place_of_score(q, i)]); });
  }

  // Scales the products and adds the biases. A key that a query does not attend to gets -infinity.
  template <class Tile>
  __forceinline__ void finish_scores(const Tile& tile, int first, Scores& scores,
                                     Mixture& mixture) const {
    const List& list = shared_.list;
    // Most blocks are in the bands of all of a warp's queries.
    if (!kForm.has_band() ||
        __all_sync(0xFFFFFFFF,
                   tile.in_band(mixture.positions[0], list.positions[first + kBlockKeys - 1]) &&
                       tile.in_band(mixture.positions[kLaneQueries - 1], list.positions[first]))) {
      unrolled<kLaneQueries>([&](int q) {
        mixture.has_key[q] = true;
        each_score(scores, q, [&](int key, float& score) {
          score = tile.with_score_bias(__fmaf_rn(score, scale_, list.biases[first + key]),
                                       mixture.positions[q], list.positions[first + key]);
        });
      });
      return;
    }
    unrolled<kLaneQueries>([&](int q) {
      each_score(scores, q, [&](int key, float& score) {
        score = tile.finished_score(score, scale_, mixture.positions[q], list, first + key,
                                    mixture.has_key[q]);
      });
    });
  }

  // Turns finished scores into weights, which are relative to the largest score so far.
  static __forceinline__ void weigh(Scores& scores, Mixture& mixture) {
    float largest[2] = {mixture.largest[0], mixture.largest[1]};
    unrolled<kLaneQueries>([&](int q) {
      each_score(scores, q, [&](int, float score) { largest[q] = fmaxf(largest[q], score); });
    });
    unrolled<kLaneQueries>([&](int q) { largest[q] = largest_of_quad(largest[q]); });
    unrolled<kLaneQueries>([&](int q) {
      const float base = base_of(largest[q]);
      mixture.shrink[q] = quick_exp(mixture.largest[q] - base);
      mixture.largest[q] = largest[q];
      float& total = mixture.total[q] *= mixture.shrink[q];
      each_score(scores, q, [&](int, float& score) { score = quick_exp(score - base); });
      if constexpr (kAddsGroups)
        unrolled<kBlockKeys / 16>(
            [&](int group) { total += total_of_group(scores + 8 * group, q); });
      else
        each_score(scores, q, [&](int, float weight) { total += weight; });
    });
  }

  __forceinline__ void start_mix(int block, int count, Mixture& mixture) const {
    unrolled<4 * kRealUnits>([&](int i) {
      if (i / 2 % 2 < kLaneQueries) mixture.sums[i] *= mixture.shrink[i / 2 % 2];
    });
    Products::start_mix(mixture.weights, shared_.values[buffer_of(block)],
                        count - block * kBlockKeys, mixture.sums);
  }

  template <class Tile>
  __forceinline__ void add_span(const Tile& tile, KeyBlocks blocks, int count,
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
      unrolled<kBlockKeys / 16>([&](int group) {
        mixture.weights[group] = narrow_group<Element, kLaneQueries>(scores + 8 * group);
      });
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
    const QueryBounds bounds = tile.bounds();
    bool has_fetched_queries = false;
    typename List::Cursor cursor;
    do {
      const int count = shared_.list.list_next(tile, cursor);
      const KeyBlocks blocks = shared_.list.blocks_in_reach(tile, bounds, count);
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
    const auto has_key = [&](int q) {
      return (__ballot_sync(0xFFFFFFFF, mixture.has_key[q]) >> lane() / 4 * 4 & 15) != 0;
    };
    return Base::template put_queries<kRealUnits>(
        tile, own_query(0), kLaneQueries == 2 ? wanted : wanted & 1, {has_key(0), has_key(1)},
        {total_of_quad(mixture.total[0]), total_of_quad(mixture.total[1])}, 0, mixture.sums, put);
  }

  Shared& shared_ = *static_cast<Shared*>(Base::scratch_);
};

}  // namespace tael::gpu
