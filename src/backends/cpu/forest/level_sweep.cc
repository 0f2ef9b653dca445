#include "backends/cpu/forest/level_sweep.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tael::cpu::forest {

LevelSweep::LevelSweep(const WalkLayout& walk, const Chunk& chunk) : masked_(walk.masked) {
  std::vector<uint8_t> place_of_column;
  const size_t next = size_t{1} + chunk.index;
  const size_t end = next < walk.chunks.size() ? walk.chunks[next].first_node : walk.nodes.size();
  const std::span nodes(&walk.nodes[chunk.first_node], end - chunk.first_node);
  for (Cursor root = 0; root < chunk.tree_count; ++root) add_tree(nodes, root, place_of_column);
}

void LevelSweep::add_tree(std::span<const WalkNode> nodes, Cursor root,
                          std::vector<uint8_t>& place_of_column) {
  TreeLevels& tree = trees_.emplace_back();
  tree.first_child[0] = root;  // For a tree that is one leaf.
  if (nodes[root].left() == root) return;
  std::vector<Cursor> next;
  for (std::vector<Cursor> splits{root}; !splits.empty(); splits.swap(next), next.clear()) {
    // The walk's layout has a level's children together. A damaged file need not.
    const Cursor first_child = nodes[splits[0]].left();
    bool fits = splits.size() <= kAtLeaf && tree.count < kMostLevels &&
                first_child + 2 * splits.size() <= nodes.size();
    for (size_t i = 0; i < splits.size(); ++i)
      fits &= nodes[splits[i]].left() == first_child + 2 * i;
    if (!fits) {
      unfinished_.set(root);
      return;
    }
    tree.first_child[tree.count++] = first_child;

    const size_t lines = std::bit_ceil<size_t>(ceil_div(std::ssize(splits), sizeof(Line)));
    const size_t first_line = tables_.size();
    const size_t first_offset = offsets_.size();
    tables_.resize(first_line + lines * (masked_ ? kMask + 1 : kMask));
    for (size_t i = 0; i < splits.size(); ++i) {
      const auto entry = [&](int table) -> uint8_t& {
        return tables_[first_line + table * lines + i / sizeof(Line)][i % sizeof(Line)];
      };
      const Test test = nodes[splits[i]].test(masked_);
      // A place that an earlier level left is found out by what is there.
      if (test.column >= place_of_column.size()) place_of_column.resize(test.column + 1);
      uint8_t& place = place_of_column[test.column];
      if (first_offset + place >= offsets_.size() ||
          offsets_[first_offset + place] != test.column * kBlockRows) {
        place = offsets_.size() - first_offset;
        offsets_.push_back(test.column * kBlockRows);
      }
      entry(kColumn) = place;
      entry(kLimit) = test.limit;
      if (masked_) entry(kMask) = test.mask;
      for (const int side : {0, 1}) {
        const Cursor child = first_child + 2 * i + side;
        const bool is_leaf = nodes[child].left() == child;
        entry(kLeft + side) = is_leaf ? kAtLeaf : next.size();
        if (!is_leaf) next.push_back(child);
      }
    }
    offsets_.resize(round_up(std::ssize(offsets_), kColumnsAtOnce));
    levels_.push_back(
        {static_cast<uint16_t>(lines), static_cast<uint16_t>(offsets_.size() - first_offset)});
  }
}

int64_t LevelSweep::bytes() const {
  const auto size = [](const auto&... parts) { return (std::span(parts).size_bytes() + ...); };
  return size(trees_, levels_, tables_, offsets_);
}

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics)
#define TAEL_LEVELS __attribute__((target("avx512f,avx512bw,avx512vbmi")))

namespace {

TAEL_LEVELS inline __m512i look_up_bytes(const void* lines, int count, __m512i index) {
  const auto* table = static_cast<const __m512i*>(lines);
  if (count == 1) return _mm512_permutexvar_epi8(index, table[0]);
  const __m512i low = _mm512_permutex2var_epi8(table[0], index, table[1]);
  if (count == 2) return low;
  return _mm512_mask_mov_epi8(low, _mm512_movepi8_mask(index),
                              _mm512_permutex2var_epi8(table[2], index, table[3]));
}

}  // namespace

template <int kBlocks>
TAEL_LEVELS void LevelSweep::run_blocks(const Tile& tile, Cursor* cursors) const {
  const Level* level = levels_.data();
  const Line* tables = tables_.data();
  const uint32_t* offsets = offsets_.data();
  const Code* const all_codes[] = {tile.codes, tile.codes + (kBlocks - 1) * tile.block_codes};
  const __m512i one = _mm512_set1_epi8(1);
  const __m512i at_leaf = _mm512_set1_epi8(static_cast<char>(kAtLeaf));
  for (const TreeLevels& tree : trees_) {
    struct {
      __m512i split;       // Within the level.
      __m512i last_split;  // The last that the row has passed,
      __m512i last_way;    // and twice its level, plus 1 if the row went right.
    } rows[kBlocks] = {};
    for (int depth = 0; depth < tree.count; ++depth, ++level) {
      const int lines = level->lines;
      __m512i columns[kBlocks];
      __m512i codes[kBlocks] = {};
      __mmask64 is_odd[kBlocks];
      __mmask64 is_upper[kBlocks];
#pragma GCC unroll 2
      for (int b = 0; b < kBlocks; ++b) {
        columns[b] = look_up_bytes(tables + kColumn * lines, lines, rows[b].split);
        is_odd[b] = _mm512_test_epi8_mask(columns[b], one);
        is_upper[b] = _mm512_test_epi8_mask(columns[b], _mm512_set1_epi8(2));
      }
      // Every row takes one of each four columns, until it has passed its own.
      __m512i first = _mm512_setzero_si512();
      for (const uint32_t* end = offsets + level->columns; offsets != end; offsets += 4) {
#pragma GCC unroll 2
        for (int b = 0; b < kBlocks; ++b) {
          const auto pair = [&](int at) TAEL_LEVELS {
            return _mm512_mask_blend_epi8(is_odd[b], _mm512_load_si512(all_codes[b] + offsets[at]),
                                          _mm512_load_si512(all_codes[b] + offsets[at + 1]));
          };
          codes[b] = _mm512_mask_mov_epi8(codes[b], _mm512_cmpge_epu8_mask(columns[b], first),
                                          _mm512_mask_blend_epi8(is_upper[b], pair(0), pair(2)));
        }
        first = _mm512_add_epi8(first, _mm512_set1_epi8(kColumnsAtOnce));
      }
      const __m512i way = _mm512_set1_epi8(static_cast<char>(2 * depth));
#pragma GCC unroll 2
      for (int b = 0; b < kBlocks; ++b) {
        auto& [split, last_split, last_way] = rows[b];
        const auto entries = [&, at = split](Table table) TAEL_LEVELS {
          return look_up_bytes(tables + table * lines, lines, at);
        };
        if (masked_) codes[b] = _mm512_and_si512(codes[b], entries(kMask));
        const __mmask64 goes_right = _mm512_cmpgt_epi8_mask(codes[b], entries(kLimit));
        const __mmask64 moves = _mm512_cmpneq_epi8_mask(split, at_leaf);
        last_split = _mm512_mask_mov_epi8(last_split, moves, split);
        last_way =
            _mm512_mask_mov_epi8(last_way, moves, _mm512_mask_add_epi8(way, goes_right, way, one));
        split = _mm512_mask_mov_epi8(
            split, moves, _mm512_mask_blend_epi8(goes_right, entries(kLeft), entries(kRight)));
      }
      tables += lines * (masked_ ? kMask + 1 : kMask);
    }

    const auto* first_child = reinterpret_cast<const __m512i*>(tree.first_child.data());
#pragma GCC unroll 2
    for (int b = 0; b < kBlocks; ++b) {
      alignas(64) __m128i splits[4];
      alignas(64) __m128i ways[4];
      _mm512_store_si512(splits, rows[b].last_split);
      _mm512_store_si512(ways, rows[b].last_way);
#pragma GCC unroll 4
      for (int part = 0; part < 4; ++part) {
        const __m512i split = _mm512_cvtepu8_epi32(splits[part]);
        const __m512i way = _mm512_cvtepu8_epi32(ways[part]);
        const __m512i left = _mm512_add_epi32(
            _mm512_permutex2var_epi32(first_child[0], _mm512_srli_epi32(way, 1), first_child[1]),
            _mm512_add_epi32(split, split));
        _mm512_store_si512(cursors + b * kBlockCursors + part * 16,
                           _mm512_add_epi32(left, _mm512_and_si512(way, _mm512_set1_epi32(1))));
      }
    }
    cursors += kBlockRows;
  }
}
// NOLINTEND(portability-simd-intrinsics)
#endif

void LevelSweep::run([[maybe_unused]] const Tile& tile, [[maybe_unused]] Cursor* cursors) const {
#ifdef __x86_64__
  tile.rows > kBlockRows ? run_blocks<2>(tile, cursors) : run_blocks<1>(tile, cursors);
#endif
}

}  // namespace tael::cpu::forest
