#pragma once

#include <algorithm>

#include "backends/cpu/simd_product.h"
#include "base/arithmetic.h"
#include "ir/tensor.h"

namespace tael::cpu {

// Rows of weights that all of x passes over before the next are touched.
constexpr int64_t kDefaultDepthBlock = 256;

// Weights [depth, columns] in the order in which a product reads them: panel after panel, each in
// blocks of rows, and each block in strips of columns.
class PackedMatrix {
 public:
  PackedMatrix(const Tensor& weights, Isa isa, int64_t run_length,
               int64_t depth_block = kDefaultDepthBlock);

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t bytes() const { return static_cast<int64_t>(panels_.size()); }

  int64_t panel_count() const { return ceil_div(columns_, kPanelWidth); }
  int64_t columns_in(int64_t panel) const {
    return std::min(kPanelWidth, columns_ - panel * kPanelWidth);
  }
  // With its padding, which is zeros.
  int64_t width_of(int64_t panel) const { return round_up(columns_in(panel), kPanelStep); }

  // Fills in the weights, width, depth and run length of `product` for this panel, and computes it.
  void multiply(int64_t panel, PanelProduct product) const;

 private:
  float* start_of(int64_t panel) const {
    return panels_.as<float>() + panel * kPanelWidth * depth_;
  }

  int64_t depth_;
  int64_t columns_;
  int64_t run_length_;
  int64_t depth_block_;  // Of whole runs.
  int64_t strip_width_;
  MultiplyPanel multiply_panel_;
  Buffer panels_;
};

}  // namespace tael::cpu
