#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/cpu/forest/crown.h"

// Crowns, laid out for the sweep of a block of rows.
namespace tael::cpu::forest {

// A byte four times over, which a processor broadcasts as it loads.
using Repeated = uint32_t;
constexpr Repeated repeated(uint8_t byte) { return byte * 0x01010101U; }

// Trees that are swept side by side, to hide the latency of a step.
constexpr int kTeamSize = 8;

// One split of each tree in a team. A tree that has run out gets one that moves no row.
struct TeamStep {
  std::array<uint32_t, kTeamSize> offset;  // Of the column, in a block's codes.
  std::array<Repeated, kTeamSize> limit;
  std::array<Repeated, kTeamSize> exit;
};

using TeamMasks = std::array<Repeated, kTeamSize>;

struct Team {
  int32_t first_step = 0;
  int32_t step_count = 0;
  std::array<uint8_t, kTeamSize> trees{};  // Within the chunk; Chunk::kMostTrees where none.
};

struct BlockChunk {
  std::vector<Team> teams;
  bool reaches_leaves = true;
};

struct BlockLayout {
  std::vector<BlockChunk> chunks;  // As in the WalkLayout.
  PackedArray<TeamStep> steps;
  PackedArray<TeamMasks> masks;  // For each step, if any test needs one.
  ExitTable exits;
  double row_steps = 0;  // The steps of the walk that it saves a typical row.
};

BlockLayout make_block_layout(const WalkLayout& walk, std::span<const NodeFacts> facts);

}  // namespace tael::cpu::forest
