#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace tael::decision {

// Finds, among many boxes, one that meets a given box. The rows of a table are such boxes, with an
// axis for each key. It is a balanced tree in which each node has one box and knows the bounds of
// all those below it, so a search passes over the subtrees that lie elsewhere.
class BoxIndex {
 public:
  // Both ends belong to it.
  struct Interval {
    int32_t low = 0;
    int32_t high = 0;
  };

  BoxIndex() = default;
  // `boxes` has an interval for each axis, box after box. It takes n log n steps.
  BoxIndex(std::vector<Interval> boxes, size_t axes);

  std::span<const Interval> box(int32_t index) const {
    return std::span(boxes_).subspan(index * axes_, axes_);
  }

  // The index of a box, other than `except`, that shares a point with this one.
  std::optional<int32_t> find(std::span<const Interval> sought, int32_t except = -1) const {
    return search(0, order_.size(), sought, except);
  }

 private:
  // A subtree is a range of order_, and its root is in the middle.
  void build(size_t first, size_t end);
  std::optional<int32_t> search(size_t first, size_t end, std::span<const Interval> sought,
                                int32_t except) const;

  size_t axes_ = 0;
  std::vector<Interval> boxes_;
  std::vector<int32_t> order_;
  std::vector<Interval> bounds_;  // Of the subtree whose root is at each place of order_.
};

}  // namespace tael::decision
