#pragma once

#include <vector>

#include "explain/trees/background.h"

namespace tael::tree_shap {

// The training rows, as each tree counted them: a demand is met with its share, independently.
class CoverBackground final : public Background {
 public:
  explicit CoverBackground(int32_t widest_path);

  double reach(const Path& path) const override;
  void fill_chances(const Path& path, std::span<double> chances) const override;
  void add_values(const Path& path, const uint8_t* truths, PathScratch& scratch,
                  double* sums) const override;
  PathScratch make_scratch() const override;

 private:
  // Gauss-Legendre on [0, 1].
  struct Quadrature {
    std::vector<double> points;
    std::vector<double> weights;

    explicit Quadrature(int32_t count);
  };

  int32_t widest_path_;
  std::vector<Quadrature> quadratures_;  // By the number of blocks of points, from 1.
};

}  // namespace tael::tree_shap
