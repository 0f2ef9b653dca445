#include "table/input_tensors.h"

#include <algorithm>

namespace tael {

InputTensors::InputTensors(const RowSchema& schema)
    : schema_(schema),
      memory_(schema.slots().size()),
      places_(schema.fields().size()),
      views_(schema.slots().size()) {}

void InputTensors::grow(int64_t rows) {
  capacity_ = std::max(rows, 2 * capacity_);
  for (size_t i = 0; i < memory_.size(); ++i) {
    const RowSchema::Slot& slot = schema_.slots()[i];
    Buffer larger = Buffer::allocate(capacity_ * byte_size(slot.dtype, slot.row_shape));
    std::ranges::copy(memory_[i].bytes(), larger.data());
    memory_[i] = std::move(larger);
  }
  for (size_t i = 0; i < places_.size(); ++i) {
    const Field& field = schema_.fields()[i];
    const Buffer& memory = memory_[field.input];
    places_[i] = {.first = memory.data() + field.element * element_size(field.dtype),
                  .stride = static_cast<int64_t>(memory.size()) / capacity_,
                  .plain_type = field.categories || field.encoded ? DType::String : field.dtype};
  }
}

std::span<const TensorView> InputTensors::views(int64_t first, int64_t rows) {
  for (size_t i = 0; i < views_.size(); ++i) {
    const RowSchema::Slot& slot = schema_.slots()[i];
    const size_t skipped = first == 0 ? 0 : first * (memory_[i].size() / capacity_);
    views_[i] = {slot.dtype, slot.row_shape, memory_[i].data() + skipped};
    if (slot.stacks) views_[i].shape[0] = rows;
  }
  return views_;
}

}  // namespace tael
