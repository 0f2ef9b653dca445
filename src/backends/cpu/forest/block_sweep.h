#pragma once

#include "backends/cpu/forest/block_layout.h"
#include "backends/cpu/isa.h"

namespace tael::cpu::forest {

// The blocks that one sweep can take. They share the loading of each split.
constexpr int kTileBlocks = 2;
constexpr int kTileRows = kTileBlocks * kBlockRows;

// A block's exits, at [tree * kBlockRows + row]. Empty places in a team write to the spare tree.
constexpr int kBlockExits = (Chunk::kMostTrees + 1) * kBlockRows;

// Up to kTileRows rows. The second block's codes start `block_codes` after the first's, and its
// exits kBlockExits after. Both pointers are aligned to 64.
struct Tile {
  int rows;
  const Code* codes;
  size_t block_codes;
  Exit* exits;
};

// Gives a valid exit to every row up to a whole vector, whatever its codes.
using BlockSweep = void (*)(const BlockLayout& layout, const BlockChunk& chunk, const Tile& tile);

// Null without vectors, where the walk is faster.
BlockSweep block_sweep_for(Isa isa);

}  // namespace tael::cpu::forest
