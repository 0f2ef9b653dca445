#pragma once

#include <bitset>

#include "backends/cpu/forest/walk_layout.h"

namespace tael::cpu::forest {

// Takes one row on from cursors[tree] to the leaves, when it is `levels` down each tree or at a
// leaf. With `levels` 0 it starts from the roots.
void walk_row(const WalkLayout& layout, const Chunk& chunk, const Code* codes, int levels,
              Cursor* cursors);

using TreeSet = std::bitset<Chunk::kMostTrees>;

// Takes a block's rows on from cursors[tree * kBlockRows + row] to the leaves of these trees.
void walk_block(const WalkLayout& layout, const Chunk& chunk, const TreeSet& trees,
                const Code* codes, int rows, Cursor* cursors);

}  // namespace tael::cpu::forest
