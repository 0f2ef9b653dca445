#include "explain/trees/tree_shap.h"

#include <algorithm>

#include "explain/trees/cover_background.h"
#include "explain/trees/group_background.h"

namespace tael::tree_shap {

TreeShap::TreeShap(const Forest& forest, const Game& game, int64_t table_bytes)
    : players_(game.player_count), conditions_(forest), means_(forest.initial) {
  const PathList paths =
      list_paths(forest, game.player_of_column, game.wanted_outputs, conditions_);
  if (game.reference_rows == 0) {
    background_ = std::make_unique<CoverBackground>();
  } else {
    background_ =
        std::make_unique<GroupBackground>(conditions_, game.reference, game.reference_rows);
  }
  for (size_t i = 0; i < paths.size(); ++i)
    means_[paths[i].output] += paths[i].value * background_->reach(paths[i]);

  // Those that spare the most leaves for their memory come first.
  std::vector<Patch> patches = cut_into_patches(paths);
  std::ranges::stable_sort(patches, {}, [&](const Patch& patch) {
    return PatchTables::bytes_for(patch, forest.sum_type) / patch.path_count;
  });
  std::vector<Patch> tabled;
  PathList others;
  for (Patch& patch : patches) {
    const int64_t bytes = PatchTables::bytes_for(patch, forest.sum_type);
    if (!patch.conditions.empty() && bytes <= table_bytes) {
      table_bytes -= bytes;
      tabled.push_back(std::move(patch));
      continue;
    }
    for (size_t i = patch.first_path; i < patch.first_path + patch.path_count; ++i) {
      if (!paths[i].demands.empty())
        others.add({paths[i].demands, {}, paths[i].output, paths[i].value});
    }
  }
  std::ranges::sort(tabled, {}, &Patch::first_path);
  tables_ = {tabled, paths, *background_, forest.sum_type, forest.output_count(), players_};
  solver_ = background_->make_solver(std::move(others), players_);
}

TreeShap::Scratch TreeShap::make_scratch() const {
  return {std::vector<uint8_t>(conditions_.size()), std::vector<double>(tables_.sum_count()),
          solver_->make_scratch()};
}

std::span<const double> TreeShap::values(std::span<const double> row, Scratch& scratch) const {
  const uint8_t* truths = scratch.truths.data();
  std::vector<double>& sums = scratch.sums;
  conditions_.evaluate(row, scratch.truths.data());
  std::ranges::fill(sums, 0);
  tables_.add_values(truths, sums.data());
  const size_t count = means_.size() * players_;
  for (int32_t bank = 1; bank < PatchTables::kBanks; ++bank) {
    for (size_t i = 0; i < count; ++i) sums[i] += sums[bank * count + i];
  }
  solver_->add_values(truths, scratch.path, sums.data());
  return std::span(sums).first(count);
}

bool has_covers(const Forest& forest) {
  return std::ranges::all_of(forest.trees, [&](const Tree& tree) {
    const TreeNode& root = forest.nodes[tree.root];
    return root.kind == NodeKind::Leaf ||
           forest.nodes[root.left].cover + forest.nodes[root.right].cover > 0;
  });
}

}  // namespace tael::tree_shap
