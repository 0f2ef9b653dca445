#pragma once

#include "backends/cpu/forest/walk_layout.h"

namespace tael::cpu::forest {

// Takes one row from the roots to the leaves of a chunk, and leaves them in cursors[tree].
void walk_row(const WalkLayout& layout, const Chunk& chunk, const Code* codes, Cursor* cursors);

// Takes a block's rows on from cursors[tree * kBlockRows + row] to the leaves.
void walk_block(const WalkLayout& layout, const Chunk& chunk, const Code* codes, int rows,
                Cursor* cursors);

}  // namespace tael::cpu::forest
