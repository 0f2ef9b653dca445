#include "ops/strides.h"

#include <algorithm>
#include <cstring>

namespace tael {

Dims broadcast(Graph& graph, const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    Dim& extent = result[result.size() - shorter.size() + axis];
    if (extent == 1)
      extent = shorter[axis];
    else if (shorter[axis] != 1)
      extent = unify(graph, extent, shorter[axis]);
  }
  return result;
}

Dims dense_strides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

Dims broadcast_strides(const Dims& dims, int rank) {
  Dims strides = dense_strides(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - dims.size(), Dim(0));
  return strides;
}

Shape broadcast_strides(const Shape& shape, int rank) {
  Shape strides;
  for (int axis = 0; axis < rank; ++axis) strides.push_back(0);
  int64_t stride = 1;
  for (size_t back = 1; back <= shape.rank(); ++back) {
    const int64_t extent = shape[shape.rank() - back];
    if (extent != 1) strides[rank - back] = stride;
    stride *= extent;
  }
  return strides;
}

int64_t strided_offset(const Shape& shape, const Shape& strides, int64_t position) {
  int64_t offset = 0;
  for (size_t axis = shape.rank(); axis-- > 0;) {
    offset += position % shape[axis] * strides[axis];
    position /= shape[axis];
  }
  return offset;
}

void copy_strided(const void* source, const Shape& strides, const MutableTensorView& output) {
  const auto size = static_cast<int64_t>(element_size(output.dtype));
  const int64_t count = output.shape.elements();
  const size_t rank = output.shape.rank();
  const int64_t line = rank == 0 ? 1 : output.shape[rank - 1];
  const int64_t step = rank == 0 ? 0 : strides[rank - 1] * size;
  auto* to = static_cast<std::byte*>(output.data);
  for (int64_t position = 0; position < count; position += line) {
    const auto* from = static_cast<const std::byte*>(source) +
                       strided_offset(output.shape, strides, position) * size;
    for (int64_t i = 0; i < line; ++i, to += size) {
      // A copy of a known size is no call, and a model's weights are all transposed here.
      size == sizeof(float) ? std::memcpy(to, from + i * step, sizeof(float))
                            : std::memcpy(to, from + i * step, size);
    }
  }
}

}  // namespace tael
