#pragma once

#include <array>
#include <vector>

#include "backends/cpu/forest/block_sweep.h"
#include "backends/cpu/forest/walk.h"

// A deep tree has too many splits to test them all (crown.h), but those of one level read only a
// few columns. So a block of rows goes down it a level at a time. Each row holds the number of its
// split within the level, and looks up that split's column, limit and children in tables of bytes
// that fit in registers. It then picks its code from among the level's columns. A level costs a
// step for each column that it reads, however many splits it has.
namespace tael::cpu::forest {

// The cursors of a block, at [tree * kBlockRows + row].
constexpr int kBlockCursors = Chunk::kMostTrees * kBlockRows;

// The trees of one chunk, laid out for that. It is made as a model loads, and is never stored.
class LevelSweep {
 public:
  static bool runs_on(Isa isa) { return isa.has(Feature::Vbmi); }

  LevelSweep(const WalkLayout& walk, const Chunk& chunk);

  // Leaves the cursors of each of the tile's blocks, kBlockCursors apart and aligned to 64.
  void run(const Tile& tile, Cursor* cursors) const;

  // Those with a level that is too wide or too deep, where the walk must go on from the cursors.
  const TreeSet& unfinished() const { return unfinished_; }
  int64_t bytes() const;

 private:
  static constexpr int kMostLevels = 32;
  static constexpr uint8_t kAtLeaf = 255;  // In place of a split's number.
  static constexpr int kColumnsAtOnce = 4;

  // A level's tables, in this order. Only a forest with masks has the last.
  enum Table { kColumn, kLimit, kLeft, kRight, kMask };

  struct alignas(64) Line : std::array<uint8_t, 64> {};
  struct Level {
    uint16_t lines;    // In each table: 1, 2 or 4.
    uint16_t columns;  // A multiple of kColumnsAtOnce.
  };
  struct TreeLevels {
    // Split i of a level has its children at this + 2 * i.
    alignas(64) std::array<Cursor, kMostLevels> first_child{};
    int count = 0;
  };

  void add_tree(std::span<const WalkNode> nodes, Cursor root,
                std::vector<uint8_t>& place_of_column);

  template <int kBlocks>
  void run_blocks(const Tile& tile, Cursor* cursors) const;

  bool masked_;
  TreeSet unfinished_;
  // Each list is in the order in which it is read.
  std::vector<TreeLevels> trees_;
  std::vector<Level> levels_;
  std::vector<Line> tables_;
  std::vector<uint32_t> offsets_;  // Of each level's columns, in a block's codes.
};

}  // namespace tael::cpu::forest
