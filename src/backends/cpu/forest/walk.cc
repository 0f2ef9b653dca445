// The walk moves many cursors down one level at a time. No step branches on the data, and steps in
// different trees are independent, so the processor overlaps dozens of them and their cache misses.

#include "backends/cpu/forest/walk.h"

#include <array>
#include <utility>

namespace tael::cpu::forest {
namespace {

// A cursor's index: tree * kStride + row.
using Item = uint16_t;

// Walking every tree to the bottom is cheaper than tracking which are done, up to this many levels.
constexpr int kSpareLevels = 3;

// Enough to hide a trip to memory, and few enough that their nodes stay in the nearest cache.
constexpr size_t kCursorsInFlight = 256;

template <int kStride, bool kMasked>
struct Walker {
  const WalkNode* nodes;
  const Code* codes;

  Cursor step(Cursor at, size_t row) const {
    return nodes[at].template next<kStride, kMasked>(codes + row);
  }

  // Steps a cursor, and returns whether it moved. Its new node is fetched while the others step.
  bool advance(Cursor* cursors, Item item) const {
    const Cursor from = cursors[item];
    const Cursor to = step(from, item % kStride);
    __builtin_prefetch(nodes + to);
    cursors[item] = to;
    return to != from;
  }

  // Moves the listed cursors until each rests on a leaf, dropping those that do from the list. So
  // a ragged tree costs the length of the path taken, and not its depth.
  void finish(Cursor* cursors, Item* moving, size_t count) const {
    while (count > 0) {
      size_t kept = 0;
#pragma GCC unroll 4
      for (size_t i = 0; i < count; ++i) {
        const Item item = moving[i];
        moving[kept] = item;
        kept += advance(cursors, item);
      }
      count = kept;
    }
  }
};

template <bool kMasked>
void walk_row_with(Walker<1, kMasked> walker, const Chunk& chunk, int level,
                   Cursor* __restrict cursors) {
  const size_t trees = chunk.tree_count;
  const bool ragged = chunk.depth > chunk.busy_depth + kSpareLevels;
  if (level == 0) {
#pragma GCC unroll 8
    for (size_t tree = 0; tree < trees; ++tree) cursors[tree] = walker.step(tree, 0);
    ++level;
  }
  for (; level < (ragged ? chunk.busy_depth : chunk.depth); ++level) {
#pragma GCC unroll 8
    for (size_t tree = 0; tree < trees; ++tree) cursors[tree] = walker.step(cursors[tree], 0);
  }
  if (!ragged) return;

  std::array<Item, Chunk::kMostTrees> moving;
  for (int tree = 0; tree < Chunk::kMostTrees; ++tree) moving[tree] = tree;
  walker.finish(cursors, moving.data(), trees);
}

template <bool kMasked>
void walk_block_with(Walker<kBlockRows, kMasked> walker, const Chunk& chunk, const TreeSet& trees,
                     int rows, Cursor* __restrict cursors) {
  std::array<Item, kCursorsInFlight + kBlockRows> moving;
  size_t count = 0;
  for (int tree = 0; tree < chunk.tree_count; ++tree) {
    if (!trees[tree]) continue;
    for (int row = 0; row < rows; ++row) {
      const Item item = tree * kBlockRows + row;
      moving[count] = item;
      count += walker.advance(cursors, item);
    }
    if (count >= kCursorsInFlight) walker.finish(cursors, moving.data(), std::exchange(count, 0));
  }
  walker.finish(cursors, moving.data(), count);
}

}  // namespace

void walk_row(const WalkLayout& layout, const Chunk& chunk, const Code* codes, int levels,
              Cursor* cursors) {
  const WalkNode* nodes = layout.nodes.data() + chunk.first_node;
  if (layout.masked)
    walk_row_with<true>({nodes, codes}, chunk, levels, cursors);
  else
    walk_row_with<false>({nodes, codes}, chunk, levels, cursors);
}

void walk_block(const WalkLayout& layout, const Chunk& chunk, const TreeSet& trees,
                const Code* codes, int rows, Cursor* cursors) {
  const WalkNode* nodes = layout.nodes.data() + chunk.first_node;
  if (layout.masked)
    walk_block_with<true>({nodes, codes}, chunk, trees, rows, cursors);
  else
    walk_block_with<false>({nodes, codes}, chunk, trees, rows, cursors);
}

}  // namespace tael::cpu::forest
