#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/cpu/forest/walk_layout.h"

// The sweep tests every split of a tree for a whole vector of rows, parents first. A row's state is
// one byte, the *exit* that it is heading for. All start at exit 0. Split i takes the rows at its
// own exit that pass its test, and moves them to exit i + 1; the rest have gone left, and keep
// their number. So a tree of any shape costs one step for each split.
//
// A byte has 256 exits. Of a larger tree the sweep takes the busiest splits, and the walk goes on
// from where they lead.
namespace tael::cpu::forest {

using Exit = uint8_t;

// A byte four times over, which a processor broadcasts as it loads.
using Repeated = uint32_t;

// Trees that are swept side by side, to hide the latency of a step.
constexpr int kTeamSize = 8;

// One split of each tree in a team. A tree that has run out gets one that moves no row.
struct SweepStep {
  std::array<uint32_t, kTeamSize> offset;  // Of the column, in a block's codes.
  std::array<Repeated, kTeamSize> limit;
  std::array<Repeated, kTeamSize> exit;
};

struct Team {
  int32_t first_step = 0;
  int32_t step_count = 0;
  std::array<uint8_t, kTeamSize> trees{};  // Within the chunk; Chunk::kMostTrees where none.
};

struct SweepChunk {
  std::vector<Team> teams;
  bool reaches_leaves = true;  // Whether every exit is a leaf.
};

struct SweepLayout {
  std::vector<SweepChunk> chunks;  // As in the WalkLayout.
  std::vector<SweepStep> steps;
  std::vector<std::array<Repeated, kTeamSize>> masks;  // For each step, if any test needs one.

  // Where each exit leads. Those of WalkLayout::trees[i] run from first_exit[i] to the next's.
  std::vector<Cursor> exits;
  std::vector<int32_t> first_exit;

  double row_steps = 0;  // The steps of the walk that it saves a typical row.
};

SweepLayout make_sweep_layout(const WalkLayout& walk, std::span<const NodeFacts> facts);

}  // namespace tael::cpu::forest
