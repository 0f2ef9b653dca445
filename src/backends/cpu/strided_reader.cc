#include "backends/cpu/strided_reader.h"

#include <algorithm>

namespace tael::cpu {
namespace {

// So many planes of this many elements stay in the first-level cache.
constexpr int64_t kLargestSmallPlane = 128;
constexpr int64_t kMostPlanes = 32;

}  // namespace

StridedReader::StridedReader(const Strided& source, CopyMatrix copy_matrix, int64_t piece,
                             int64_t pitch)
    : source_(source.data),
      element_size_(source.element_size),
      copy_matrix_(copy_matrix),
      is_pitched_(pitch != 0) {
  // The innermost axis is contiguous where it is written, if need be by having one element.
  axes_[rank_++] = {1, 1, 1};
  int64_t elements = 1;
  int64_t out_stride = 1;
  for (size_t index = source.shape.rank(); index-- > 0;) {
    if (source.shape[index] == 1) continue;
    if (elements == piece) out_stride = pitch;
    const Axis axis{source.shape[index], source.strides[index], out_stride};
    Axis& inner = axes_[rank_ - 1];
    const bool follows = axis.out_stride == inner.extent * inner.out_stride;
    if (follows && inner.extent == 1)
      inner = axis;
    else if (follows && axis.stride == inner.extent * inner.stride)
      inner.extent *= axis.extent;
    else
      axes_[rank_++] = axis;
    elements *= axis.extent;
    out_stride *= axis.extent;
    if (axis.stride != 0) period_ = elements;
  }
  if (rank_ == 1) axes_[rank_++] = {1, 0, 0};
}

void StridedReader::copy(int64_t start, int64_t count, void* out) const {
  std::array<int64_t, Shape::kMaxRank + 1> position{};
  int64_t from = 0;
  int64_t to = is_pitched_ ? 0 : -start;
  for (int axis = 0; axis < rank_ && start > 0; start /= axes_[axis++].extent) {
    position[axis] = start % axes_[axis].extent;
    from += position[axis] * axes_[axis].stride;
    to += position[axis] * axes_[axis].out_stride;
  }
  const auto advance = [&](int axis, int64_t steps) {
    position[axis] += steps;
    from += steps * axes_[axis].stride;
    to += steps * axes_[axis].out_stride;
  };
  const Axis& line = axes_[0];
  const Axis& lines = axes_[1];
  const auto copy_rows = [&](const Axis& along, int64_t rows, int64_t columns, int64_t skipped) {
    copy_matrix_({source_ + (from + skipped * lines.stride) * element_size_, along.stride,
                  line.stride,
                  static_cast<std::byte*>(out) + (to + skipped * lines.out_stride) * element_size_,
                  along.out_stride, rows, columns});
  };
  // Where a few short lines make a plane, as the halves of a head do, a call for each plane would
  // cost more than its copy. Then a call takes the same line of many planes.
  const int64_t plane = line.extent * lines.extent;
  const bool has_small_planes = rank_ > 2 && line.stride == 1 && plane <= kLargestSmallPlane;
  while (count > 0) {
    const int64_t planes =
        has_small_planes && position[0] == 0 && position[1] == 0
            ? std::min({axes_[2].extent - position[2], count / plane, kMostPlanes})
            : 0;
    int axis = 1;
    if (planes > lines.extent) {
      for (int64_t at = 0; at < lines.extent; ++at) copy_rows(axes_[2], planes, line.extent, at);
      count -= planes * plane;
      advance(++axis, planes);
    } else {
      const int64_t columns = std::min(count, line.extent - position[0]);
      int64_t rows = columns == line.extent ? lines.extent - position[1] : 1;
      if (rows * columns > count) rows = count / columns;
      copy_rows(lines, rows, columns, 0);
      count -= rows * columns;
      advance(0, -position[0]);
      advance(1, rows);
    }
    for (; axis + 1 < rank_ && position[axis] == axes_[axis].extent; ++axis) {
      advance(axis, -position[axis]);
      advance(axis + 1, 1);
    }
  }
}

const void* StridedReader::read(int64_t start, int64_t count, void* spare) {
  if (start >= period_) start %= period_;
  if (axes_[0].stride == 1 && start + count <= axes_[0].extent)
    return source_ + start * element_size_;
  if (start != spare_start_ || count > spare_count_) {
    copy(start, count, spare);
    spare_start_ = start;
    spare_count_ = count;
  }
  return spare;
}

}  // namespace tael::cpu
