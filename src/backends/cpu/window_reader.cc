#include "backends/cpu/window_reader.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "compiler/windows.h"
#include "ops/convolution.h"
#include "ops/epilogue.h"

namespace tael::cpu {
namespace {

// A place among the windows, which moves on without dividing.
class WindowCursor {
 public:
  WindowCursor(const WindowGrid& grid, int64_t window) : axes_(grid.axes()) {
    int64_t step = grid.channels();
    for (size_t i = axes_.size(); i-- > 0;) {
      steps_[i] = std::exchange(step, step * axes_[i].extent);
      at_[i] = window % axes_[i].count;
      window /= axes_[i].count;
      if (axes_[i].count > 1) fastest_ = std::max(fastest_, i);
    }
    row_step_ = step;
    row_ = window;
  }

  // The last axis that has several windows, and so the one along which they follow each other.
  size_t fastest() const { return fastest_; }
  int64_t left_in_line() const { return axes_[fastest_].count - at_[fastest_]; }
  int64_t window_step() const { return steps_[fastest_] * axes_[fastest_].stride; }

  // Between neighbouring positions of the input.
  int64_t step(size_t axis) const { return steps_[axis]; }
  // The position of the first tap, which may be outside.
  int64_t start(size_t axis) const { return at_[axis] * axes_[axis].stride - axes_[axis].before; }
  int64_t row_offset() const { return row_ * row_step_; }

  // By at most left_in_line().
  void advance(int64_t count) {
    at_[fastest_] += count;
    for (size_t i = fastest_; at_[i] == axes_[i].count; --i) {
      at_[i] = 0;
      ++(i == 0 ? row_ : at_[i - 1]);
      if (i == 0) break;
    }
  }

 private:
  std::span<const WindowGrid::Axis> axes_;
  std::array<int64_t, Shape::kMaxRank> steps_{};
  std::array<int64_t, Shape::kMaxRank> at_{};
  size_t fastest_ = 0;
  int64_t row_step_;
  int64_t row_;
};

// Moves the padding out of a product's window, into an Unfold of single taps before it.
void pad_beforehand(Graph& graph, Node& product) {
  Window window = window_of(product);
  Window padding;
  bool is_needed = false;
  for (Window::Axis& axis : window.axes) {
    const Dim extent = graph.type(product.inputs[0]).dims[padding.axes.size() + 1];
    const Dim after = axis.after(extent);
    is_needed |= !(0 - axis.before).never_negative() || !(0 - after).never_negative();
    padding.axes.push_back({.before = axis.before, .count = max(axis.before + extent + after, 0)});
    axis.before = 0;
  }
  if (!is_needed) return;
  product.inputs[0] = add_unfold(graph, product.inputs[0], padding);
  graph.nodes.back().name = product.name;
  set_window(product, window);
}

}  // namespace

void read_windows_in_place(Graph& graph) {
  merge_windows(graph, [&](const Node& /*product*/, const Node& unfold) {
    const Dim& channels = graph.type(unfold.inputs[0]).dims.back();
    return channels.is_constant() && channels != 0;
  });
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (is_linear(node) && has_window(node)) pad_beforehand(graph, node);
    graph.nodes.push_back(std::move(node));
  }
}

int64_t segment_count(const Window& window) {
  return window.taps() / (window.axes.back().dilation == 1 ? window.axes.back().size : 1);
}

int64_t find_segments(const WindowGrid& grid, int64_t* offsets) {
  const auto axes = grid.axes();
  const bool last_is_whole = axes.back().dilation == 1;
  int64_t count = 1;
  int64_t step = grid.channels();
  offsets[0] = 0;
  for (size_t i = axes.size(); i-- > 0; step *= axes[i].extent) {
    if (last_is_whole && i + 1 == axes.size()) continue;
    for (int64_t at = count; at < count * axes[i].size; ++at)
      offsets[at] = offsets[at - count] + axes[i].dilation * step;
    count *= axes[i].size;
  }
  offsets[count] = 0;
  return grid.channels() * (last_is_whole ? axes.back().size : 1);
}

void find_windows(const WindowGrid& grid, int64_t first, int64_t count, int64_t* offsets) {
  for (WindowCursor cursor(grid, first); count > 0;) {
    int64_t offset = cursor.row_offset();
    for (size_t i = 0; i < grid.axes().size(); ++i) offset += cursor.start(i) * cursor.step(i);
    const int64_t line = std::min(count, cursor.left_in_line());
    const int64_t step = cursor.window_step();
    for (int64_t i = 0; i < line; ++i) *offsets++ = offset + i * step;
    cursor.advance(line);
    count -= line;
  }
}

void for_each_stretch(const WindowGrid& grid, int64_t first, int64_t last, Stretch::Tap* room,
                      FunctionRef<void(const Stretch&)> visit) {
  for (WindowCursor cursor(grid, first); first < last;) {
    int64_t count = std::min(last - first, cursor.left_in_line());
    int64_t taps = 1;
    room[0] = {0, cursor.row_offset()};
    for (size_t i = 0; i < grid.axes().size(); ++i) {
      const WindowGrid::Axis& axis = grid.axes()[i];
      const int64_t start = cursor.start(i);
      const auto taps_before = [&](int64_t position) {
        if (position <= start) return int64_t{0};
        return position - start > (axis.size - 1) * axis.dilation
                   ? axis.size
                   : ceil_div(position - start, axis.dilation);
      };
      const int64_t low = taps_before(0);
      const int64_t high = taps_before(axis.extent);
      if (i == cursor.fastest()) {
        // The stretch ends where a tap comes in at the front, or goes out at the back.
        const auto end_when = [&](int64_t tap, int64_t position) {
          count = std::min(count, ceil_div(position - start - tap * axis.dilation, axis.stride));
        };
        if (low > 0) end_when(low - 1, 0);
        if (high > 0) end_when(high - 1, axis.extent);
      }
      // Backwards, so that each tap of the earlier axes is read before its place is taken.
      for (int64_t earlier = taps; earlier-- > 0;) {
        const Stretch::Tap from = room[earlier];
        for (int64_t tap = low; tap < high; ++tap) {
          room[earlier * (high - low) + tap - low] = {
              from.number * axis.size + tap,
              from.offset + (start + tap * axis.dilation) * cursor.step(i)};
        }
      }
      taps *= high - low;
    }
    visit({first, count, cursor.window_step(), std::span(room, taps)});
    cursor.advance(count);
    first += count;
  }
}

}  // namespace tael::cpu
