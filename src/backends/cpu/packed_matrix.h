#pragma once

#include <algorithm>

#include "backends/cpu/simd_product.h"
#include "base/arithmetic.h"
#include "ir/tensor.h"

namespace tael::cpu {

// Copies `rows` rows of `width` floats between matrices with these strides.
void copy_rows(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
               int64_t width);

// Rows of weights that all of x passes over before the next are touched.
constexpr int64_t kDefaultDepthBlock = 256;

// Weights [depth, columns] as panels of [depth, up to kPanelWidth], one after another, so that a
// product reads them straight through. The layout is the same for every instruction set.
class PackedMatrix {
 public:
  explicit PackedMatrix(const Tensor& weights, int64_t depth_block = kDefaultDepthBlock);

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t bytes() const { return static_cast<int64_t>(panels_.size()); }

  int64_t panel_count() const { return ceil_div(columns_, kPanelWidth); }
  int64_t columns_in(int64_t panel) const {
    return std::min(kPanelWidth, columns_ - panel * kPanelWidth);
  }
  // With its padding, which is zeros.
  int64_t width_of(int64_t panel) const { return round_up(columns_in(panel), kPanelStep); }

  // Fills in the weights, width and depth of `product` for this panel, and computes it.
  void multiply(int64_t panel, PanelProduct product, MultiplyPanel multiply_panel) const;

 private:
  float* start_of(int64_t panel) const {
    return panels_.as<float>() + panel * kPanelWidth * depth_;
  }

  int64_t depth_;
  int64_t columns_;
  int64_t depth_block_;
  Buffer panels_;
};

}  // namespace tael::cpu
