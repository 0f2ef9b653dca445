#include "explain/trees/paths.h"

#include <algorithm>

#include "base/error.h"

namespace tael::tree_shap {
namespace {

class PathFinder {
 public:
  PathFinder(const Forest& forest, std::span<const int32_t> player_of_column,
             Conditions& conditions, PathList& paths)
      : forest_(forest),
        player_of_column_(player_of_column),
        conditions_(conditions),
        paths_(paths) {}

  void visit(int32_t index, int32_t part, int32_t output) {
    const TreeNode& node = forest_.nodes[index];
    if (node.kind == NodeKind::Leaf)
      return add_leaf(output, forest_.leaf_values[int64_t{node.first} * forest_.leaf_width + part]);
    if (steps_.size() == kDeepestTree)
      fail(ErrorCode::Unsupported, "a tree deeper than {} cannot be explained", kDeepestTree);

    const int32_t player = player_of_column_[node.feature];
    const size_t place = std::ranges::find(demands_, player, &Demand::player) - demands_.begin();
    const bool is_new = place == demands_.size();
    if (is_new) demands_.push_back({.player = player, .share = 1});
    const Demand before = demands_[place];
    const double cover = forest_.nodes[node.left].cover + forest_.nodes[node.right].cover;
    for (const int32_t child : {node.left, node.right}) {
      const Literal way = conditions_.goes(index, child == node.left);
      demands_[place].literal = is_new ? way : conditions_.add_conjunction(before.literal, way);
      demands_[place].share = before.share * (cover > 0 ? forest_.nodes[child].cover / cover : 0.5);
      steps_.push_back({way, static_cast<int32_t>(place)});
      visit(child, part, output);
      steps_.pop_back();
    }
    demands_[place] = before;
    if (is_new) demands_.pop_back();
  }

 private:
  void add_leaf(int32_t output, double value) {
    if (value == 0) return;
    if (steps_.size() <= kMostSteps) return paths_.add({demands_, steps_, output, value});
    std::vector<Step> whole;
    if (demands_.size() <= kMostSteps) {
      for (int32_t i = 0; i < std::ssize(demands_); ++i) whole.push_back({demands_[i].literal, i});
    }
    paths_.add({demands_, whole, output, value});
  }

  const Forest& forest_;
  std::span<const int32_t> player_of_column_;
  Conditions& conditions_;
  PathList& paths_;
  std::vector<Demand> demands_;
  std::vector<Step> steps_;
};

}  // namespace

void PathList::add(const Path& path) {
  const auto width = static_cast<int32_t>(path.demands.size());
  entries_.push_back({demands_.size(), steps_.size(), width,
                      static_cast<int32_t>(path.steps.size()), path.output, path.value});
  demands_.insert(demands_.end(), path.demands.begin(), path.demands.end());
  steps_.insert(steps_.end(), path.steps.begin(), path.steps.end());
  widest_ = std::max(widest_, width);
}

Path PathList::operator[](size_t index) const {
  const Entry& entry = entries_[index];
  return {std::span(demands_).subspan(entry.first_demand, entry.demands),
          std::span(steps_).subspan(entry.first_step, entry.steps), entry.output, entry.value};
}

PathList list_paths(const Forest& forest, std::span<const int32_t> player_of_column,
                    const std::vector<bool>& wanted_outputs, Conditions& conditions) {
  PathList paths;
  PathFinder finder(forest, player_of_column, conditions, paths);
  for (const Tree& tree : forest.trees) {
    for (int32_t part = 0; part < forest.leaf_width; ++part) {
      if (wanted_outputs[tree.output + part]) finder.visit(tree.root, part, tree.output + part);
    }
  }
  return paths;
}

}  // namespace tael::tree_shap
