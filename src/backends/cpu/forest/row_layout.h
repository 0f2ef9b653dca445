#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/cpu/forest/crown.h"

// Crowns, laid out for the sweep of one row through many trees.
namespace tael::cpu::forest {

constexpr int kRowLanes = 64;

// The codes that a vector of trees reads must fit in registers. Where a forest has more columns
// than this, each vector first gathers those that it needs.
constexpr uint32_t kMostRowColumns = 512;

// One split of each of kRowLanes trees. A tree that has run out gets one that moves no row.
struct alignas(64) RowStep {
  std::array<uint8_t, kRowLanes> column;  // Its low eight bits.
  std::array<Code, kRowLanes> limit;
  std::array<Exit, kRowLanes> exit;
};

struct alignas(64) RowMasks : std::array<Code, kRowLanes> {};

struct RowChunk {
  // Each step has a RowStep for each of `vectors` groups of trees. There are none if the chunk
  // needs too many columns, and must be walked.
  int32_t vectors = 0;
  int32_t first_step = 0;
  int32_t step_count = 0;

  uint32_t columns = 0;                         // The most that one vector needs.
  std::vector<std::vector<uint32_t>> gathered;  // By vector, if any.

  int32_t levels = 0;  // That the sweep takes every tree down, unless it has reached a leaf.
  bool reaches_leaves = false;
};

struct RowLayout {
  std::vector<RowChunk> chunks;  // As in the WalkLayout.
  PackedArray<RowStep> steps;
  PackedArray<uint64_t> high_columns;  // For each step, the ninth bits of its columns.
  PackedArray<RowMasks> masks;         // For each step, if any test needs one.
  ExitTable exits;
  double row_steps = 0;  // The steps of the walk that it saves a typical row.
};

RowLayout make_row_layout(const WalkLayout& walk, std::span<const NodeFacts> facts,
                          uint32_t columns);

}  // namespace tael::cpu::forest
