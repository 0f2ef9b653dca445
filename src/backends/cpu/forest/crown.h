#pragma once

#include <span>
#include <vector>

#include "backends/cpu/forest/walk_layout.h"

// A sweep tests every split of a tree, parents first, with no branch and no look-up. A row's state
// is one byte, the *exit* that it is heading for. All start at exit 0. Split i takes the rows at
// its own exit that pass its test, and moves them to exit i + 1; the rest have gone left, and keep
// their number. So a tree of any shape costs one step for each split, and a vector takes that step
// for many rows (block_sweep.h) or many trees (row_sweep.h) at once.
//
// Of a large tree only the top is swept, and the walk goes on from where its exits lead.
namespace tael::cpu::forest {

using Exit = uint8_t;

// The part of a tree that is swept.
struct Crown {
  static constexpr size_t kMostSplits = 255;

  struct Split {
    Cursor node;
    Exit exit;
  };

  std::vector<Split> splits;
  std::vector<Cursor> exits;
  float traffic = 0;  // The number of its splits that a typical row passes.
};

// For each tree of a chunk, takes splits level by level, up to `most_splits` of those that at least
// `least_traffic` of rows pass. A crown that takes them all is *whole*, and is always the same.
std::vector<Crown> find_crowns(const Chunk& chunk, std::span<const NodeFacts> facts,
                               size_t most_splits, float least_traffic);

// Where the exits of each tree of a WalkLayout lead.
struct ExitTable {
  PackedArray<Cursor> nodes;
  PackedArray<int32_t> first;  // Tree i's run from first[i] to first[i + 1].

  // Turns exits[tree * kStride + row] into cursors, at the same places.
  template <int kStride>
  void follow(const Chunk& chunk, const Exit* exits, int rows, Cursor* __restrict cursors) const {
#pragma GCC unroll 4
    for (size_t tree = 0; tree < chunk.tree_count; ++tree) {
      const Cursor* own = &nodes[first[chunk.first_tree + tree]];
      for (size_t row = 0; row < (kStride == 1 ? 1 : rows); ++row)
        cursors[tree * kStride + row] = own[exits[tree * kStride + row]];
    }
  }
};

// Takes the crowns of each chunk.
ExitTable make_exit_table(std::span<const std::vector<Crown>> chunks);

}  // namespace tael::cpu::forest
