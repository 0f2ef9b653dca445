#include "backends/cpu/narrow_panel.h"

#include "base/arithmetic.h"

namespace tael::cpu {

NarrowMatrix::NarrowMatrix(const Tensor& weights, int group)
    : groups_(ceil_div(weights.shape()[0], group)),
      padded_columns_(round_up(weights.shape()[1], kPanelStep)),
      column_bytes_(round_up(groups_, kGroupsInTile) * group * element_size(weights.dtype())),
      panels_(Buffer::allocate(column_bytes_ * padded_columns_)) {
  if (weights.dtype() == DType::I8)
    pack(weights.buffer().as<int8_t>(), weights.shape(), group);
  else
    pack(weights.buffer().as<uint16_t>(), weights.shape(), group);
}

template <class T>
void NarrowMatrix::pack(const T* weights, const Shape& shape, int group) {
  const int64_t columns = shape[1];
  for (int64_t k = 0; k < shape[0]; ++k, weights += columns) {
    for (int64_t first = 0; first < columns; first += kPanelWidth) {
      T* line = reinterpret_cast<T*>(panel_from(first)) + k / group * width_from(first) * group;
      const int64_t count = std::min(kPanelWidth, columns - first);
      for (int64_t c = 0; c < count; ++c) line[c * group + k % group] = weights[first + c];
    }
  }
}

}  // namespace tael::cpu
