#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "explain/trees/conditions.h"

namespace tael::tree_shap {

// What a leaf asks of one player: all the splits above it on that player's columns.
struct Demand {
  Literal literal;
  int32_t player = 0;
  double share = 0;  // Of the training weight that meets it, where it is asked.
};

// One step from the root toward a leaf.
struct Step {
  Literal literal;
  int32_t demand = 0;  // Which of the leaf's it is a part of.
};

// A leaf is a game of its own: it pays its value when all its demands are met. A forest's Shapley
// values are the sums of those of its leaves.
struct Path {
  std::span<const Demand> demands;
  std::span<const Step> steps;
  int32_t output = 0;
  double value = 0;
};

// Paths, kept.
class PathList {
 public:
  void add(const Path& path);
  size_t size() const { return entries_.size(); }
  Path operator[](size_t index) const;
  // The most demands that one has.
  int32_t widest() const { return widest_; }

 private:
  struct Entry {
    size_t first_demand = 0;
    size_t first_step = 0;
    int32_t demands = 0;
    int32_t steps = 0;
    int32_t output = 0;
    double value = 0;
  };

  std::vector<Entry> entries_;
  std::vector<Demand> demands_;
  std::vector<Step> steps_;
  int32_t widest_ = 0;
};

// A deeper tree is refused.
constexpr size_t kDeepestTree = 2000;

// The most steps that a Path lists. A longer one has a step for each demand instead, or none if
// those are too many as well.
constexpr size_t kMostSteps = 8;

// The leaves that pay anything to the wanted outputs, by tree, by output and from left to right.
PathList list_paths(const Forest& forest, std::span<const int32_t> player_of_column,
                    const std::vector<bool>& wanted_outputs, Conditions& conditions);

}  // namespace tael::tree_shap
