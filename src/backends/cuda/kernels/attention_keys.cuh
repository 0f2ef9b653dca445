#pragma once

// What the kernels for attention share: who takes which queries, and which keys they see.
// ops/attention.h defines the terms.

#include "common.cuh"

namespace tael::gpu {

// These three are as in ops/attention.h.
constexpr float kMaskedBias = -10000;
constexpr int kUnbounded = 1 << 30;
enum class Keyless { Zeros, AllKeys, AllKeysWithoutNan };

// What a kernel is compiled for.
struct AttentionForm {
  int heads;
  int width;  // Of a head.
  int group;
  int before;
  int after;
  Keyless keyless;
  bool has_score_bias;

  constexpr bool has_band() const { return before < kUnbounded || after < kUnbounded; }
  constexpr bool needs_positions() const { return has_band() || has_score_bias; }
};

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

// range(row) gives a row's tokens, and position(row, token) a token's place in its padded row.
template <class Range, class Position>
struct Tokens {
  const Range& range;
  const Position& position;
};
template <class Range, class Position>
Tokens(Range, Position) -> Tokens<Range, Position>;

// The first two take a key's token, and `score` a row, a head, and the positions of both sides.
template <class Key, class Outside, class Score>
struct Biases {
  const Key& key;
  const Outside& outside;
  const Score& score;
};
template <class Key, class Outside, class Score>
Biases(Key, Outside, Score) -> Biases<Key, Outside, Score>;

constexpr int kBlockKeys = 64;
constexpr int kNoPlace = -1;

struct KeyBlocks {
  int begin;
  int end;
};

// The first and the last position of some queries.
struct QueryBounds {
  int least;
  int most;
};

// A span of up to kSpan of the keys that a tile attends to, in shared memory. It is padded to whole
// blocks with keys that have kNoPlace, a bias of -infinity, and the position of the last real one.
template <AttentionForm kForm, int kSpan>
struct KeyList {
  // How far the search has come.
  struct Cursor {
    Index scanned = 0;
    int listed = 0;  // Any beyond a span belong to the next.

    bool is_at_end(TokenRange keys) const { return listed <= kSpan && scanned >= keys.count; }
  };

  alignas(8) float biases[kSpan + kThreads];
  alignas(8) int positions[kSpan + kThreads];
  int places[kSpan + kThreads];  // Among the row's keys.
  int warp_counts[kThreads / kWarpSize];

  // Lists the next span, and returns how many keys it has. Begins with a barrier.
  template <class Tile>
  __forceinline__ int list_next(const Tile& tile, Cursor& cursor) {
    const TokenRange keys = tile.keys;
    __syncthreads();
    cursor.listed = max(cursor.listed - kSpan, 0);
    if (cursor.listed == 0 && list_all(tile, cursor)) return cursor.listed;
    if (const int from = kSpan + threadIdx.x; from < kSpan + cursor.listed)
      set(threadIdx.x, places[from], biases[from], positions[from]);
    // Each turn loads what the next one needs.
    float next_bias = 0;
    int next_position = 0;
    const auto load = [&](Index first) {
      if (first + threadIdx.x >= keys.count) return;
      next_bias = tile.biases.key(keys.first + first + threadIdx.x);
      if (kForm.needs_positions()) next_position = tile.key_position(first + threadIdx.x);
    };
    load(cursor.scanned);
    for (; cursor.listed < kSpan && cursor.scanned < keys.count; cursor.scanned += kThreads) {
      const Index place = cursor.scanned + threadIdx.x;
      const float bias = next_bias;
      const int position = next_position;
      load(cursor.scanned + kThreads);
      const bool wanted = place < keys.count && (tile.takes_all_keys || !(bias <= kMaskedBias));
      const unsigned votes = __ballot_sync(0xFFFFFFFF, wanted);
      warp_counts[warp()] = __popc(votes);
      __syncthreads();
      int slot = cursor.listed + __popc(votes & ((1U << lane()) - 1));
#pragma unroll
      for (int other = 0; other < kThreads / kWarpSize; ++other) {
        slot += other < warp() ? warp_counts[other] : 0;
        cursor.listed += warp_counts[other];
      }
      if (wanted) set(slot, place, bias, position);
      __syncthreads();
    }
    __syncthreads();
    const int count = min(cursor.listed, kSpan);
    if (const int slot = count + threadIdx.x; slot < ceil_div(count, kBlockKeys) * kBlockKeys)
      set(slot, kNoPlace, -math::infinity<float>(), positions[count - 1]);
    __syncthreads();
    return count;
  }

  // Those blocks of a span of so many keys that the bands of these queries reach.
  template <class Tile>
  __forceinline__ KeyBlocks blocks_in_reach(const Tile& tile, QueryBounds queries,
                                            int count) const {
    if (!kForm.has_band() || tile.takes_all_keys) return {0, ceil_div(count, kBlockKeys)};
    const int* const own = positions + lane() * kBlockKeys;
    const unsigned reached = __ballot_sync(
        0xFFFFFFFF, lane() * kBlockKeys < count &&
                        tile.bands_reach(queries.least, queries.most, own[0], own[kBlockKeys - 1]));
    return {max(__ffs(reached) - 1, 0), kWarpSize - __clz(reached)};
  }

 private:
  __forceinline__ void set(int slot, int place, float bias, int position) {
    places[slot] = place;
    biases[slot] = bias;
    if (kForm.needs_positions()) positions[slot] = position;
  }

  // The quick way, for a span in which no key is masked, as none is once tokens are packed. False
  // if one is.
  template <class Tile>
  __forceinline__ bool list_all(const Tile& tile, Cursor& cursor) {
    constexpr int kOwn = kSpan / kThreads;
    const int count = min(tile.keys.count - cursor.scanned, Index{kSpan});
    const auto for_each_slot = [&](const auto& visit) {
      unrolled<kOwn>([&](int j) {
        const int slot = j * kThreads + threadIdx.x;
        if (slot / kBlockKeys * kBlockKeys < count)
          visit(j, slot, cursor.scanned + min(slot, count - 1));
      });
    };
    float own_biases[kOwn];
    int own_positions[kOwn] = {};
    for_each_slot([&](int j, int, Index place) {
      own_biases[j] = tile.biases.key(tile.keys.first + place);
      if (kForm.needs_positions()) own_positions[j] = tile.key_position(place);
    });
    bool is_masked = false;
    for_each_slot([&](int j, int slot, Index place) {
      is_masked |= !tile.takes_all_keys && own_biases[j] <= kMaskedBias;
      set(slot, slot < count ? static_cast<int>(place) : kNoPlace,
          slot < count ? own_biases[j] : -math::infinity<float>(), own_positions[j]);
    });
    if (__syncthreads_or(is_masked) != 0) return false;
    cursor.scanned += count;
    cursor.listed = count;
    return true;
  }
};

// Some of one row's queries, for one head. A query or a key is given by its position.
template <AttentionForm kForm, class QueryTokens, class KeyTokens, class AllBiases>
struct AttentionTile {
  const QueryTokens& query_tokens;
  const KeyTokens& key_tokens;
  const AllBiases& biases;
  int first_query;
  Index row;
  Index head;
  TokenRange queries;
  TokenRange keys;
  bool takes_all_keys = false;  // As it does on a second pass, for its keyless queries.

  Index query_column() const { return head * kForm.width; }
  Index key_column() const { return head / kForm.group * kForm.width; }
  Index first_result(Index query) const {
    return (queries.first + query) * (kForm.heads * kForm.width) + query_column();
  }

  // Past the tile's end, it is that of the last.
  __forceinline__ int query_position(Index query) const {
    return kForm.needs_positions()
               ? query_tokens.position(row, queries.first + min(query, queries.count - 1))
               : 0;
  }
  __forceinline__ int key_position(Index place) const {
    return key_tokens.position(row, keys.first + place);
  }

  // Of the row's whole blocks of 64 queries that the tile lies in. A key outside a query's band
  // still gives NaN if its value is infinite, so which keys are skipped must not depend on the
  // tile.
  __forceinline__ QueryBounds bounds() const {
    if (!kForm.has_band()) return {};
    const TokenRange all = query_tokens.range(row);
    const Index first = (queries.first - all.first) / 64 * 64;
    return {query_tokens.position(row, all.first + first),
            query_tokens.position(row, all.first + min(first + 64, all.count) - 1)};
  }

  // Whether one of these keys can be in the band of one of these queries.
  __forceinline__ bool bands_reach(int least_query, int most_query, int least_key,
                                   int most_key) const {
    return (kForm.before == kUnbounded || most_key >= first_query + least_query - kForm.before) &&
           (kForm.after == kUnbounded || least_key <= first_query + most_query + kForm.after);
  }
  __forceinline__ bool in_band(int query, int key) const {
    return bands_reach(query, query, key, key);
  }
  __forceinline__ bool attends(int query, int key) const {
    return takes_all_keys || in_band(query, key);
  }

  // The bias of a key of the list that the query attends to.
  template <class List>
  __forceinline__ float key_bias(int query, const List& list, int slot) const {
    if (takes_all_keys && !in_band(query, list.positions[slot]))
      return biases.outside(keys.first + list.places[slot]);
    return list.biases[slot];
  }
  __forceinline__ float with_score_bias(float score, int query, int key) const {
    return kForm.has_score_bias ? score + biases.score(row, head, query, key) : score;
  }

  // Scales the product of a query and a key of the list, and adds the biases. Gives -infinity if
  // the query does not attend to the key, and otherwise sets `has_key`.
  template <class List>
  __forceinline__ float finished_score(float product, float scale, int query, const List& list,
                                       int slot, bool& has_key) const {
    if (takes_all_keys && list.places[slot] == kNoPlace) return -math::infinity<float>();
    const int key = list.positions[slot];
    const float score =
        with_score_bias(__fmaf_rn(product, scale, key_bias(query, list, slot)), query, key);
    has_key |= attends(query, key);
    return attends(query, key) ? score : -math::infinity<float>();
  }
};

// The base of the kernels. A Kernel has kQueries, and attend(tile, wanted, put, await_inputs),
// which takes a tile of up to that many queries. `wanted` has a bit for each of the calling
// thread's queries. It puts those of them that are not left for a second pass, and returns the
// others. It may read the Tokens and the keys' biases before it awaits its other inputs.
template <class Kernel, class Element, AttentionForm kForm>
class AttentionOverTiles {
 public:
  __forceinline__ AttentionOverTiles(Operand<Element> queries, Operand<Element> keys,
                                     Operand<Element> values, float scale, void* scratch)
      : queries_(queries), keys_(keys), values_(values), scale_(scale), scratch_(scratch) {}

  // Each row and head has as many blocks as the grid allows. They are neighbours, so that the keys
  // that they share are in the cache. Those for later tiles come first, as a causal band is widest
  // there.
  template <class QueryTokens, class KeyTokens, class AllBiases, class Put, class Await>
  __forceinline__ void run(Share blocks, Index rows, int first_query,
                           const QueryTokens& query_tokens, const KeyTokens& key_tokens,
                           const AllBiases& biases, const Put& put, const Await& await_inputs) {
    constexpr Index kQueries = Kernel::kQueries;
    constexpr Index kHeads = kForm.heads;
    const Index slots = max(blocks.count / kHeads / max(rows, Index{1}), Index{1});
    for (Index item = blocks.index; item < slots * rows * kHeads; item += blocks.count) {
      const Index row = item / slots / kHeads;
      const TokenRange queries = query_tokens.range(row);
      const TokenRange keys = key_tokens.range(row);
      for (Index done = (slots - 1 - item % slots) * kQueries; done < queries.count;
           done += slots * kQueries) {
        const TokenRange own{queries.first + done, min(queries.count - done, kQueries)};
        take_tile(AttentionTile<kForm, QueryTokens, KeyTokens, AllBiases>{query_tokens, key_tokens,
                                                                          biases, first_query, row,
                                                                          item / slots % kHeads,
                                                                          own, keys},
                  put, await_inputs);
      }
    }
  }

 protected:
  // Whether a query that has or has not found a key is left for a second pass.
  template <class Tile>
  static __forceinline__ bool is_left(const Tile& tile, bool has_key) {
    return kForm.keyless != Keyless::Zeros && !tile.takes_all_keys && !has_key;
  }

  // For the tensor cores, where a lane has this query and the one 8 further. Puts its share of
  // kUnits times 8 columns of their results, and returns what attend() does.
  template <int kUnits, class Tile, class Put>
  static __forceinline__ unsigned put_queries(const Tile& tile, Index query, unsigned wanted,
                                              const bool (&has_key)[2], const float (&totals)[2],
                                              int first_unit, const float* sums, const Put& put) {
    // A total is 1 or more, unless its scores are all -infinity. It is then 0, and gives NaN.
    const float factors[2] = {reciprocal(totals[0]), reciprocal(totals[1])};
    unsigned left = 0;
    unrolled<2>([&](int q) {
      if (query + 8 * q >= tile.queries.count || (wanted >> q & 1) == 0) return;
      if (is_left(tile, has_key[q])) {
        left |= 1U << q;
        return;
      }
      const bool gives_zeros =
          !has_key[q] || (kForm.keyless == Keyless::AllKeysWithoutNan && !(totals[q] > 0));
      const Index first = tile.first_result(query + 8 * q) + lane() % 4 * 2;
      unrolled<kUnits>([&](int unit) {
        if (kForm.width % 16 != 0 && 8 * (first_unit + unit) >= kForm.width) return;
        const float* const pair = sums + 4 * unit + 2 * q;
        put(first + 8 * (first_unit + unit),
            gives_zeros ? Pack<float, 2>{}
                        : Pack<float, 2>{pair[0] * factors[q], pair[1] * factors[q]});
      });
    });
    return left;
  }

  const Operand<Element> queries_;
  const Operand<Element> keys_;
  const Operand<Element> values_;
  const float scale_;
  void* const scratch_;

 private:
  template <class Tile, class Put, class Await>
  __forceinline__ void take_tile(Tile tile, const Put& put, const Await& await_inputs) {
    Kernel& kernel = *static_cast<Kernel*>(this);
    const unsigned left = kernel.attend(tile, ~0U, put, await_inputs);
    if (kForm.keyless == Keyless::Zeros || __syncthreads_or(left) == 0) return;
    tile.takes_all_keys = true;
    kernel.attend(tile, left, put, [] {});
  }
};

}  // namespace tael::gpu
