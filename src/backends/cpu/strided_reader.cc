#include "backends/cpu/strided_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tael::cpu {
namespace {

// Stands for any element of its size.
template <size_t kSize>
struct [[gnu::may_alias]] Bytes {
  std::conditional_t<kSize == 4, uint32_t, std::array<std::byte, kSize>> bytes;
};

}  // namespace

StridedReader::StridedReader(const void* source, size_t element_size, const Shape& shape,
                             const Shape& strides)
    : source_(static_cast<const std::byte*>(source)), element_size_(element_size) {
  for (size_t axis = shape.rank(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (rank_ > 0 && strides[axis] == axes_[rank_ - 1].extent * axes_[rank_ - 1].stride) {
      axes_[rank_ - 1].extent *= shape[axis];
    } else {
      axes_[rank_++] = {shape[axis], strides[axis]};
    }
  }
  if (rank_ == 0) axes_[rank_++] = {1, 1};
}

template <class Element>
void StridedReader::copy_elements(int64_t start, int64_t count, Element* out) const {
  std::array<int64_t, Shape::kMaxRank> position{};
  int64_t offset = 0;
  for (int axis = 0; axis < rank_ && start > 0; start /= axes_[axis++].extent) {
    position[axis] = start % axes_[axis].extent;
    offset += position[axis] * axes_[axis].stride;
  }
  const Axis line = axes_[0];

  while (count > 0) {
    const Element* from = reinterpret_cast<const Element*>(source_) + offset;
    const int64_t length = std::min(count, line.extent - position[0]);
    if (line.stride == 1) {
      std::memcpy(out, from, length * sizeof(Element));
    } else if (line.stride == 0) {
      const Element repeated = *from;
#pragma GCC unroll 8
      for (int64_t i = 0; i < length; ++i) out[i] = repeated;
    } else {
      for (int64_t i = 0; i < length; ++i) out[i] = from[i * line.stride];
    }
    out += length;
    count -= length;

    offset -= std::exchange(position[0], 0) * line.stride;
    for (int axis = 1; axis < rank_; ++axis) {
      offset += axes_[axis].stride;
      if (++position[axis] < axes_[axis].extent) break;
      offset -= std::exchange(position[axis], 0) * axes_[axis].stride;
    }
  }
}

void StridedReader::copy(int64_t start, int64_t count, void* out) const {
  switch (element_size_) {
    case 1: return copy_elements(start, count, static_cast<Bytes<1>*>(out));
    case 2: return copy_elements(start, count, static_cast<Bytes<2>*>(out));
    case 4: return copy_elements(start, count, static_cast<Bytes<4>*>(out));
    case 8: return copy_elements(start, count, static_cast<Bytes<8>*>(out));
    default: return copy_elements(start, count, static_cast<Bytes<sizeof(std::string_view)>*>(out));
  }
}

const void* StridedReader::read(int64_t start, int64_t count, void* spare) const {
  if (rank_ == 1 && axes_[0].stride == 1) return source_ + start * element_size_;
  copy(start, count, spare);
  return spare;
}

}  // namespace tael::cpu
