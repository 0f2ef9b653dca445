#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "explain/trees/paths.h"

namespace tael::tree_shap {

// One thread's memory for a PathSolver.
struct PathScratch {
  std::vector<double> numbers;
  std::vector<uint64_t> words;
};

// Works out, for each row, the Shapley values of the paths that no table holds.
class PathSolver {
 public:
  virtual ~PathSolver() = default;

  virtual PathScratch make_scratch() const = 0;
  // Adds them to `sums`, by output and then by player, for the row that has these truths.
  virtual void add_values(const uint8_t* truths, PathScratch& scratch, double* sums) const = 0;
};

// The rows that stand in for the players who are left out of a coalition.
class Background {
 public:
  virtual ~Background() = default;

  // The chance that it meets every demand.
  virtual double reach(const Path& path) const = 0;

  // For each set of the path's demands, as bits, the chance that it meets all the others.
  virtual void fill_chances(const Path& path, std::span<double> chances) const = 0;

  // Each path must have a demand. The solver must not outlive the background.
  virtual std::unique_ptr<const PathSolver> make_solver(PathList paths, int32_t players) const = 0;
};

// The weight in a Shapley value of one order in which a player follows a given `before` others and
// precedes a given `after`: before! after! / (before + after + 1)!.
inline double order_weight(int32_t before, int32_t after) {
  double weight = 1.0 / (before + after + 1);
  for (int32_t i = 1; i <= before; ++i) weight = weight * i / (after + i);
  return weight;
}

}  // namespace tael::tree_shap
