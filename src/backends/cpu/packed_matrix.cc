#include "backends/cpu/packed_matrix.h"

namespace tael::cpu {

void copy_rows(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
               int64_t width) {
  for (int64_t row = 0; row < rows; ++row) {
    if (width == 1)
      to[row * to_stride] = from[row * from_stride];
    else
      std::copy_n(from + row * from_stride, width, to + row * to_stride);
  }
}

PackedMatrix::PackedMatrix(const Tensor& weights, int64_t depth_block)
    : depth_(weights.shape()[0]),
      columns_(weights.shape()[1]),
      depth_block_(depth_block),
      panels_(
          Buffer::allocate_unset(byte_size(DType::F32, {depth_, round_up(columns_, kPanelStep)}))) {
  if (const int64_t last = panel_count() - 1; columns_ % kPanelStep != 0)
    std::fill_n(start_of(last), depth_ * width_of(last), 0.0F);
  // A few rows for every panel in turn, so that the weights are read once and in order.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t row = 0; row < depth_; row += kRowsAtOnce) {
    for (int64_t panel = 0; panel < panel_count(); ++panel) {
      copy_rows(weights.values<float>().data() + row * columns_ + panel * kPanelWidth, columns_,
                start_of(panel) + row * width_of(panel), width_of(panel),
                std::min(kRowsAtOnce, depth_ - row), columns_in(panel));
    }
  }
}

void PackedMatrix::multiply(int64_t panel, PanelProduct product,
                            MultiplyPanel multiply_panel) const {
  product.width = product.w_stride = width_of(panel);
  product.w = start_of(panel);
  const float* bias = product.bias;
  const int64_t block = product.rows == 1 ? depth_ : round_up(depth_block_, product.run_length);
  int64_t left = depth_;
  do {
    product.depth = std::min(block, left);
    left -= product.depth;
    product.bias = left == 0 ? bias : nullptr;
    multiply_panel(product);
    product.x += product.depth;
    product.w += product.depth * product.w_stride;
    product.resume = true;
  } while (left > 0);
}

}  // namespace tael::cpu
