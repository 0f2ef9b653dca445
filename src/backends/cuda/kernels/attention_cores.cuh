#pragma once

// Attention in float16 or bfloat16, on the tensor cores. A warp takes 16 queries. The listed keys
// go by in blocks of 64, each of which rescales the sums so far, so padding changes no bit.

#include "attention_keys.cuh"
#include "attention_products.cuh"
#include "linear.cuh"

namespace tael::gpu {

// Every head of every operand starts on a multiple of 16 bytes, and its width is a multiple of 8.
// Products is one of the classes of attention_products.cuh.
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

  static constexpr int kQueries = kThreads / kWarpSize * 16;
  static constexpr int kRealUnits = kForm.width / 8;
  static constexpr int kUnits = 2 * ceil_div(kForm.width, 16);

  // A block of keys is fetched while the one before is used, where copies can run meanwhile.
  static constexpr int kBuffers = kArchitecture >= 80 ? 2 : 1;
  using List = KeyList<kForm, 8 * kBlockKeys>;

  struct Shared {
    Head queries[kQueries];
    Head keys[kBuffers][kBlockKeys];
    Head values[kBuffers][kBlockKeys];
    List list;
  };

  // A lane has two queries, 8 apart, and its share of each one's sums: see add_step.
  struct Mixture {
    int positions[2];
    bool has_key[2] = {};
    float largest[2] = {-math::infinity<float>(), -math::infinity<float>()};
    float total[2] = {};
    typename Products::Sums sums = {};
  };

  static unsigned buffer_of(unsigned first_key) { return first_key / kBlockKeys % kBuffers; }
  static Index own_query(int q) { return 16 * warp() + 8 * q + lane() / 4; }

  // Over the four lanes that share a query.
  template <class Combine>
  static __forceinline__ float fold_quad(float value, const Combine& combine) {
    value = combine(value, __shfl_xor_sync(0xFFFFFFFF, value, 1));
    return combine(value, __shfl_xor_sync(0xFFFFFFFF, value, 2));
  }

  // Calls copy(token, line, unit, present) for this thread's units of kCount lines, which are the
  // tokens from `first` on. Those from `count` on, and the units past the head's width, are to be
  // zeros.
  template <int kCount, class Token, class Copy>
  static __forceinline__ void for_each_unit(int first, int count, const Token& token,
                                            const Copy& copy) {
    unrolled<ceil_div(kCount * kUnits, kThreads)>([&](int turn) {
      const unsigned i = turn * kThreads + threadIdx.x;
      const int line = first + i / kUnits;
      if (kCount * kUnits % kThreads == 0 || i < kCount * kUnits)
        copy(token(min(line, count - 1)), i / kUnits, i % kUnits,
             line < count && i % kUnits < kRealUnits);
    });
  }

  static __forceinline__ void copy_unit(Operand<Element> from, Index column, Index token, Head* to,
                                        int line, int unit, bool present) {
    const Element* const head = from.data + (token * from.stride + column);
    start_copy(Products::unit(to, line, unit),
               reinterpret_cast<const uint4*>(head) + min(unit, kRealUnits - 1), present);
  }

  // Starts on the keys and the values of one block of the list.
  template <class Tile>
  __forceinline__ void fetch_block(const Tile& tile, int first, int count) const {
    for_each_unit<kBlockKeys>(
        first, count, [&](int j) { return tile.keys.first + shared_.list.places[j]; },
        [&](Index token, int line, int unit, bool present) {
          copy_unit(keys_, tile.key_column(), token, shared_.keys[buffer_of(first)], line, unit,
                    present);
          copy_unit(values_, tile.key_column(), token, shared_.values[buffer_of(first)], line, unit,
                    present);
        });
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
  __forceinline__ void finish_scores(const Tile& tile, int first, int count, Scores& scores,
                                     Mixture& mixture) const {
    const List& list = shared_.list;
    const auto finish = [&](int q, int slot, float score, float bias) {
      return tile.with_score_bias(__fmaf_rn(score, scale_, bias), mixture.positions[q],
                                  list.positions[slot]);
    };
    // Most blocks are whole, and in the bands of all of a warp's queries.
    if (count >= kBlockKeys &&
        (!kForm.has_band() ||
         __all_sync(0xFFFFFFFF,
                    tile.in_band(mixture.positions[0], list.positions[first + kBlockKeys - 1]) &&
                        tile.in_band(mixture.positions[1], list.positions[first])))) {
      unrolled<2>([&](int q) {
        mixture.has_key[q] = true;
        each_score(scores, q, [&](int key, float& score) {
          score = finish(q, first + key, score, list.biases[first + key]);
        });
      });
      return;
    }
    unrolled<2>([&](int q) {
      each_score(scores, q, [&](int key, float& score) {
        const int slot = first + min(key, count - 1);
        const bool attends =
            key < count && tile.attends(mixture.positions[q], list.positions[slot]);
        const float finished =
            finish(q, slot, score, tile.key_bias(mixture.positions[q], list, slot));
        mixture.has_key[q] |= attends;
        score = attends ? finished : -math::infinity<float>();
      });
    });
  }

  // Takes the span's keys from `first` on, of which `count` are left.
  template <class Tile>
  __forceinline__ void add_block(const Tile& tile, int first, int count, Mixture& mixture) const {
    Scores scores = {};
    Products::score(shared_.queries, shared_.keys[buffer_of(first)], count, scores);
    finish_scores(tile, first, count, scores, mixture);

    unrolled<2>([&](int q) {
      float largest = mixture.largest[q];
      each_score(scores, q, [&](int, float score) { largest = fmaxf(largest, score); });
      largest = fold_quad(largest, [](float a, float b) { return fmaxf(a, b); });

      // A query may have had no key yet.
      const float base = largest == -math::infinity<float>() ? 0 : largest;
      const float shrink = quick_exp(mixture.largest[q] - base);
      mixture.largest[q] = largest;
      mixture.total[q] *= shrink;
      unrolled<2 * kRealUnits>([&](int i) { mixture.sums[i / 2 * 4 + 2 * q + i % 2] *= shrink; });
      each_score(scores, q,
                 [&](int, float& score) { mixture.total[q] += score = quick_exp(score - base); });
    });

    Weights weights;
    unrolled<kBlockKeys / 16>([&](int group) {
      const auto pair = [&](int at) {
        return narrow_pair<Element>(scores[8 * group + at], scores[8 * group + at + 1]);
      };
      weights[group] = {pair(0), pair(2), pair(4), pair(6)};
    });
    Products::mix(weights, shared_.values[buffer_of(first)], count, mixture.sums);
  }

  template <class Tile, class Put>
  __forceinline__ unsigned attend(const Tile& tile, unsigned wanted, const Put& put) const {
    const TokenRange queries = tile.queries;
    __syncthreads();
    for_each_unit<kQueries>(
        0, queries.count, [&](int j) { return queries.first + j; },
        [&](Index token, int line, int unit, bool present) {
          copy_unit(queries_, tile.query_column(), token, shared_.queries, line, unit, present);
        });

    Mixture mixture{{tile.query_position(own_query(0)), tile.query_position(own_query(1))}};
    const int least = tile.query_position(0);
    const int most = tile.query_position(kQueries);
    const auto needs = [&](int first, int count) {
      const int* const positions = shared_.list.positions;
      return first < count && (tile.takes_all_keys ||
                               tile.bands_reach(least, most, positions[first],
                                                positions[min(first + kBlockKeys, count) - 1]));
    };
    const bool has_queries =
        warp() * 16 / Products::kTeamQueries * Products::kTeamQueries < queries.count;

    typename List::Cursor cursor;
    do {
      const int count = shared_.list.list_next(tile, cursor);
      const auto fetch = [&](int first) {
        if (needs(first, count)) fetch_block(tile, first, count);
        commit_copies();
      };
      fetch(0);
#pragma unroll 1
      for (int first = 0; first < count; first += kBlockKeys) {
        await_copies<0>();
        Products::await_operands();
        if constexpr (kBuffers == 2) fetch(first + kBlockKeys);
        if (has_queries && needs(first, count)) add_block(tile, first, count - first, mixture);
        if constexpr (kBuffers == 1) {
          __syncthreads();
          fetch(first + kBlockKeys);
        }
      }
    } while (!cursor.is_at_end(tile.keys));
    await_copies<0>();
    return put_results(tile, wanted, mixture, put);
  }

  template <class Tile, class Put>
  static __forceinline__ unsigned put_results(const Tile& tile, unsigned wanted,
                                              const Mixture& mixture, const Put& put) {
    unsigned left = 0;
    unrolled<2>([&](int q) {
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
