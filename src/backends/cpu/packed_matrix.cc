#include "backends/cpu/packed_matrix.h"

#include <utility>

#include "backends/cpu/simd_copy.h"

namespace tael::cpu {

PackedMatrix::PackedMatrix(const Tensor& weights, Isa isa, int64_t run_length, int64_t depth_block)
    : depth_(weights.shape()[0]),
      columns_(weights.shape()[1]),
      run_length_(run_length),
      depth_block_(round_up(depth_block, run_length)),
      strip_width_(strip_width(isa)),
      multiply_panel_(panel_multiplier(isa)),
      panels_(
          Buffer::allocate_unset(byte_size(DType::F32, {depth_, round_up(columns_, kPanelStep)}))) {
  if (const int64_t last = panel_count() - 1; columns_ % kPanelStep != 0)
    std::fill_n(start_of(last), depth_ * width_of(last), 0.0F);
  const CopyMatrix copy = matrix_copier(sizeof(float), isa);
  // A few rows for every strip in turn, so that the weights are read once and in order.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t first = 0; first < depth_; first += depth_block_) {
    const int64_t block = std::min(depth_block_, depth_ - first);
    for (int64_t row = 0; row < block; row += kRowsAtOnce) {
      for (int64_t column = 0; column < columns_; column += strip_width_) {
        const int64_t panel = column / kPanelWidth;
        const int64_t width = std::min(strip_width_, width_of(panel));
        float* strip = start_of(panel) + first * width_of(panel) + column % kPanelWidth * block;
        copy({weights.values<float>().data() + (first + row) * columns_ + column, columns_, 1,
              strip + row * width, width, std::min(kRowsAtOnce, block - row),
              std::min(width, columns_ - column)});
      }
    }
  }
}

void PackedMatrix::multiply(int64_t panel, PanelProduct product) const {
  product.width = width_of(panel);
  product.run_length = run_length_;
  product.w = start_of(panel);
  product.w_stride = std::min(strip_width_, product.width);
  product.fetch_ahead = true;
  WindowRows windows;
  if (product.windows != nullptr) windows = *std::exchange(product.windows, &windows);
  const float* bias = product.bias;
  for (int64_t left = depth_;;) {
    product.depth = std::min(depth_block_, left);
    product.strip_stride = product.depth * kPanelStep;
    left -= product.depth;
    product.bias = left == 0 ? bias : nullptr;
    multiply_panel_(product);
    if (left == 0) return;
    if (product.windows != nullptr) {
      windows.segments += (windows.skipped + product.depth) / windows.length;
      windows.skipped = (windows.skipped + product.depth) % windows.length;
    } else {
      product.x += product.depth;
    }
    product.w += product.depth * product.width;
    product.resume = true;
  }
}

}  // namespace tael::cpu
