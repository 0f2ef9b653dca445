#include "explain/trees/cover_background.h"

#include <bit>

#include "explain/trees/cover_solver.h"

namespace tael::tree_shap {

double CoverBackground::reach(const Path& path) const {
  double chance = 1;
  for (const Demand& demand : path.demands) chance *= demand.share;
  return chance;
}

void CoverBackground::fill_chances(const Path& path, std::span<double> chances) const {
  chances.back() = 1;
  for (size_t set = chances.size() - 1; set-- > 0;) {
    const int other = std::countr_one(set);
    chances[set] = chances[set | size_t{1} << other] * path.demands[other].share;
  }
}

std::unique_ptr<const PathSolver> CoverBackground::make_solver(PathList paths,
                                                               int32_t players) const {
  return std::make_unique<CoverSolver>(paths, players);
}

}  // namespace tael::tree_shap
