#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "explain/trees/patches.h"

// TreeSHAP shares a forest's margin among its columns. Each leaf is a small game, which pays its
// value when a row meets all the splits above it, and the forest's Shapley values are the sums of
// those of its leaves (paths.h). A column that is left out of a coalition takes its value from a
// background: the trees' own cover, or a group of reference rows.

namespace tael::tree_shap {

struct Game {
  // Columns that share a player join a coalition together.
  std::vector<int32_t> player_of_column;
  int32_t player_count = 0;
  std::vector<bool> wanted_outputs;

  // Rows of the forest's columns. With none, the background is the trees' cover.
  std::vector<double> reference;
  int64_t reference_rows = 0;
};

// Exact Shapley values of a forest that adds up plain leaves. Leaves near the root are looked up in
// tables, as far as the memory goes, and the others are solved for each row. Every sum has one
// order, which the forest and the memory set. Immutable, and safe to share among threads.
class TreeShap {
 public:
  struct Scratch {
    std::vector<uint8_t> truths;
    std::vector<double> sums;
    PathScratch path;
  };

  // The forest must outlive this.
  TreeShap(const Forest& forest, const Game& game, int64_t table_bytes);

  // For each output, its mean over the background.
  const std::vector<double>& means() const { return means_; }

  Scratch make_scratch() const;
  // By output, and within that by player. They last until the scratch is next used.
  std::span<const double> values(std::span<const double> row, Scratch& scratch) const;

 private:
  int32_t players_;
  Conditions conditions_;
  std::unique_ptr<const Background> background_;
  std::vector<double> means_;
  PatchTables tables_;
  std::unique_ptr<const PathSolver> solver_;  // For the other paths.
};

// Whether every tree that splits knows how its training rows went.
bool has_covers(const Forest& forest);

}  // namespace tael::tree_shap
