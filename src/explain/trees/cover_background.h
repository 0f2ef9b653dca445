#pragma once

#include "explain/trees/background.h"

namespace tael::tree_shap {

// The training rows, as each tree counted them: a demand is met with its share, independently.
class CoverBackground final : public Background {
 public:
  double reach(const Path& path) const override;
  void fill_chances(const Path& path, std::span<double> chances) const override;
  std::unique_ptr<const PathSolver> make_solver(PathList paths, int32_t players) const override;
};

}  // namespace tael::tree_shap
