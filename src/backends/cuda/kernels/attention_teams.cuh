#pragma once

// Attention with the bits of attention_cores.cuh, for a call with too few queries to fill the GPU,
// where only the time of one tile counts. There a warp takes the blocks of keys one after another.
// Here a block's warps divide them, in three passes:
//
// 1. Each warp scores a group of 16 keys, and notes each query's largest score in it.
// 2. It weighs them against the largest score up to the end of their block of 64.
// 3. Each of the first warps mixes 16 columns of the values, through all the groups in order.

#include "attention_keys.cuh"
#include "attention_weights.cuh"
#include "linear.cuh"

namespace tael::gpu {

// The operands are as AttentionByCores needs them. A round of the three passes takes kRoundBlocks
// blocks of keys.
template <class Element, AttentionForm kForm, int kRoundBlocks, int kSharedBytes>
class AttentionByTeams
    : public AttentionOverTiles<AttentionByTeams<Element, kForm, kRoundBlocks, kSharedBytes>,
                                Element, kForm> {
  using Base = AttentionOverTiles<AttentionByTeams, Element, kForm>;
  friend Base;

 public:
  using Base::Base;

 private:
  using Base::keys_, Base::queries_, Base::scale_, Base::values_;

  static constexpr int kQueries = 16;
  static constexpr int kWarps = kThreads / kWarpSize;
  static constexpr int kSteps = ceil_div(kForm.width, 16);
  static constexpr int kRoundKeys = kRoundBlocks * kBlockKeys;
  static constexpr int kGroups = kRoundKeys / 16;

  using Head = uint4[2 * kSteps + 1];  // An odd length keeps 8 of them in different banks.
  using List = KeyList<kForm, kSpanKeys>;

  struct Shared {
    Head queries[kQueries];
    Head keys[kRoundKeys];
    Head values[kRoundKeys];
    // What the second pass leaves for the third, for each group and each lane.
    uint4 weights[kGroups][kWarpSize];
    float2 totals[kGroups][kWarpSize];
    float group_largest[kQueries][kGroups | 4];
    // Each query's largest score before each block of the round, and after the last.
    float largest[kRoundBlocks + 1][kQueries];
    int has_key[kQueries];
    List list;
  };
  static_assert(sizeof(Shared) <= kSharedBytes && kSteps <= kWarps && kGroups <= kWarps);

  using GroupScores = float[8];

  struct Mixture {
    float total[2] = {};
    float sums[8] = {};
  };

  static int own_query(int q) { return 8 * q + lane() / 4; }

  // Calls visit(key, score) for this lane's share of a group's scores for its query q.
  template <class Visit>
  static __forceinline__ void each_score(GroupScores& scores, int q, const Visit& visit) {
    unrolled<4>([&](int i) { visit(key_of_score(i), scores[place_of_score(q, i)]); });
  }

  template <class Tile>
  __forceinline__ void score_group(const Tile& tile, const int (&positions)[2], int first_slot,
                                   GroupScores& scores) const {
    unrolled<kSteps>([&](int step) {
      const uint4 own = load_matrices(&shared_.queries[lane() % 16][2 * step + lane() / 16]);
      const uint4 both = load_matrices(
          &shared_.keys[16 * warp() + lane() / 16 * 8 + lane() % 8][2 * step + lane() / 8 % 2]);
      add_step<Element>(own, both.x, both.y, scores);
      add_step<Element>(own, both.z, both.w, scores + 4);
    });
    float largest[2] = {-math::infinity<float>(), -math::infinity<float>()};
    bool has_key[2] = {};
    unrolled<2>([&](int q) {
      each_score(scores, q, [&](int key, float& score) {
        score = tile.finished_score(score, scale_, positions[q], shared_.list,
                                    first_slot + 16 * warp() + key, has_key[q]);
        largest[q] = fmaxf(largest[q], score);
      });
    });
    unrolled<2>([&](int q) { largest[q] = largest_of_quad(largest[q]); });
    unrolled<2>([&](int q) {
      shared_.group_largest[own_query(q)][warp()] = largest[q];
      if (has_key[q]) shared_.has_key[own_query(q)] = 1;
    });
  }

  __forceinline__ void weigh_group(GroupScores& scores) const {
    const int block = warp() / 4;
    float largest[2];
    unrolled<2>([&](int q) {
      largest[q] = shared_.largest[0][own_query(q)];
      unrolled<kRoundBlocks>([&](int earlier) {
        if (earlier == 0 || earlier <= block)
          largest[q] =
              fmaxf(largest[q], shared_.group_largest[own_query(q)][4 * earlier + lane() % 4]);
      });
    });
    unrolled<2>([&](int q) { largest[q] = largest_of_quad(largest[q]); });
    unrolled<2>([&](int q) {
      each_score(scores, q,
                 [&](int, float& score) { score = quick_exp(score - base_of(largest[q])); });
      if (warp() % 4 == 0) shared_.largest[block + 1][own_query(q)] = largest[q];
    });
    shared_.weights[warp()][lane()] = narrow_group<Element>(scores);
    shared_.totals[warp()][lane()] = {total_of_group(scores, 0), total_of_group(scores, 1)};
  }

  // What a lane needs to mix in one block of keys.
  struct MixedBlock {
    uint4 weights[4];
    float2 totals[4];
    uint4 values[4];
    float shrink[2];
  };

  __forceinline__ MixedBlock load_block(int block) const {
    MixedBlock own;
    unrolled<2>([&](int q) {
      const int query = own_query(q);
      own.shrink[q] =
          quick_exp(shared_.largest[block][query] - base_of(shared_.largest[block + 1][query]));
    });
    unrolled<4>([&](int j) {
      const int group = 4 * block + j;
      own.weights[j] = shared_.weights[group][lane()];
      own.totals[j] = shared_.totals[group][lane()];
      own.values[j] = load_transposed_matrices(
          &shared_.values[16 * group + lane() % 16][2 * warp() + lane() / 16]);
    });
    return own;
  }

  static __forceinline__ void mix(const MixedBlock& block, Mixture& mixture) {
    unrolled<2>([&](int q) { mixture.total[q] *= block.shrink[q]; });
    unrolled<8>([&](int i) { mixture.sums[i] *= block.shrink[i / 2 % 2]; });
    unrolled<4>([&](int j) {
      add_step<Element>(block.weights[j], block.values[j].x, block.values[j].y, mixture.sums);
      add_step<Element>(block.weights[j], block.values[j].z, block.values[j].w, mixture.sums + 4);
      mixture.total[0] += block.totals[j].x;
      mixture.total[1] += block.totals[j].y;
    });
  }

  // Takes so many blocks of the list from this slot on. `before_keys` runs once all that can be
  // done without the operands has been.
  template <class Tile, class BeforeKeys>
  __forceinline__ void add_round(const Tile& tile, const int (&positions)[2], int first_slot,
                                 int blocks, Mixture& mixture,
                                 const BeforeKeys& before_keys) const {
    const int count = blocks * kBlockKeys;
    const auto place = [&](int line) {
      return line < count ? shared_.list.places[first_slot + line] : kNoPlace;
    };
    using Copier = HeadCopier<kForm.width, kRoundKeys>;
    const Copier keys(keys_, tile.keys.first, tile.key_column(), place);
    const Copier values(values_, tile.keys.first, tile.key_column(), place);
    before_keys();
    keys.start([&](int base, int line, int unit) { return &shared_.keys[base + line][unit]; });
    commit_copies();
    values.start([&](int base, int line, int unit) { return &shared_.values[base + line][unit]; });
    commit_copies();
    await_copies<1>();
    __syncthreads();

    const bool has_group = warp() < 4 * blocks;
    GroupScores scores = {};
    if (has_group) score_group(tile, positions, first_slot, scores);
    __syncthreads();
    if (has_group) weigh_group(scores);
    await_copies<0>();
    __syncthreads();
    if (warp() >= kSteps) return;
    unrolled<kRoundBlocks>([&](int block) {
      if (block == 0 || block < blocks) mix(load_block(block), mixture);
    });
  }

  template <class Tile, class Put, class Await>
  __forceinline__ unsigned attend(const Tile& tile, unsigned wanted, const Put& put,
                                  const Await& await_inputs) const {
    const int positions[2] = {tile.query_position(own_query(0)), tile.query_position(own_query(1))};
    const QueryBounds bounds = tile.bounds();
    const HeadCopier<kForm.width, kQueries> queries(
        queries_, tile.queries.first, tile.query_column(),
        [&](int line) { return line < tile.queries.count ? line : kNoPlace; });
    __syncthreads();
    if (threadIdx.x < kQueries) {
      shared_.largest[0][threadIdx.x] = -math::infinity<float>();
      shared_.has_key[threadIdx.x] = 0;
    }

    Mixture mixture;
    int blocks_before = 0;  // In the last round.
    const auto before_keys = [&] {
      if (blocks_before == 0) {
        await_inputs();
        queries.start(
            [&](int base, int line, int unit) { return &shared_.queries[base + line][unit]; });
        return;
      }
      __syncthreads();
      if (threadIdx.x < kQueries)
        shared_.largest[0][threadIdx.x] = shared_.largest[blocks_before][threadIdx.x];
    };
    typename List::Cursor cursor;
    do {
      const int count = shared_.list.list_next(tile, cursor);
      const KeyBlocks blocks = shared_.list.blocks_in_reach(tile, bounds, count);
#pragma unroll 1
      for (int block = blocks.begin; block < blocks.end; block += kRoundBlocks) {
        const int taken = min(blocks.end - block, kRoundBlocks);
        add_round(tile, positions, block * kBlockKeys, taken, mixture, before_keys);
        blocks_before = taken;
      }
    } while (!cursor.is_at_end(tile.keys));
    if (blocks_before == 0) await_inputs();
    if (warp() >= kSteps) return 0;
    return Base::template put_queries<2>(
        tile, own_query(0), wanted,
        {shared_.has_key[own_query(0)] != 0, shared_.has_key[own_query(1)] != 0},
        {total_of_quad(mixture.total[0]), total_of_quad(mixture.total[1])}, 2 * warp(),
        mixture.sums, put);
  }

  Shared& shared_ = *static_cast<Shared*>(Base::scratch_);
};

}  // namespace tael::gpu
