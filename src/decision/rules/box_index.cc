#include "decision/rules/box_index.h"

#include <algorithm>
#include <numeric>

namespace tael::decision {
namespace {

using Interval = BoxIndex::Interval;

bool boxes_meet(std::span<const Interval> a, std::span<const Interval> b) {
  return std::ranges::equal(a, b, [](const Interval& x, const Interval& y) {
    return x.low <= y.high && y.low <= x.high;
  });
}

}  // namespace

BoxIndex::BoxIndex(std::vector<Interval> boxes, size_t axes)
    : axes_(axes), boxes_(std::move(boxes)), order_(boxes_.size() / axes), bounds_(boxes_.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  build(0, order_.size());
}

void BoxIndex::build(size_t first, size_t end) {
  if (first == end) return;
  const size_t root = std::midpoint(first, end);
  // The boxes are parted along the axis on which they are narrowest for their spread, since the two
  // halves then overlap least.
  size_t best_axis = 0;
  double best_ratio = 0;
  for (size_t axis = 0; axis < axes_; ++axis) {
    Interval& bound = bounds_[root * axes_ + axis] = box(order_[first])[axis];
    double widths = 0;
    for (size_t place = first; place < end; ++place) {
      const Interval& side = box(order_[place])[axis];
      bound = {std::min(bound.low, side.low), std::max(bound.high, side.high)};
      widths += side.high - side.low + 1;
    }
    const double ratio = (bound.high - bound.low + 1) / widths;
    if (ratio <= best_ratio) continue;
    best_ratio = ratio;
    best_axis = axis;
  }
  std::ranges::nth_element(order_.begin() + first, order_.begin() + root, order_.begin() + end, {},
                           [&](int32_t index) {
                             const Interval& side = box(index)[best_axis];
                             return std::pair(side.low, side.high);
                           });
  build(first, root);
  build(root + 1, end);
}

std::optional<int32_t> BoxIndex::search(size_t first, size_t end, std::span<const Interval> sought,
                                        int32_t except) const {
  const size_t root = std::midpoint(first, end);
  if (first == end || !boxes_meet(std::span(bounds_).subspan(root * axes_, axes_), sought))
    return {};
  if (order_[root] != except && boxes_meet(box(order_[root]), sought)) return order_[root];
  const std::optional<int32_t> found = search(first, root, sought, except);
  return found ? found : search(root + 1, end, sought, except);
}

}  // namespace tael::decision
