#pragma once

#include <array>

#include "ops/op.h"

// Convolution and pooling slide a window over a tensor whose channels come last:
// [rows, positions..., channels]. This is how a node describes that window. The operators that take
// one are in ops/convolution.h.

namespace tael {

// Along each axis, tap t of window w lies at position w * stride + t * dilation - before. That may
// be outside the input, on either side, so padding needs no more than `before` and `count`.
struct Window {
  struct Axis {
    int64_t size = 1;  // In taps.
    int64_t stride = 1;
    int64_t dilation = 1;
    Dim before;  // Negative to start inside the input.
    Dim count;   // Of windows, and so the output's extent.

    // From the first tap to the last, with both.
    int64_t reach() const { return (size - 1) * dilation + 1; }
    // How far the last window ends beyond an input of this extent. It may be negative.
    Dim after(const Dim& extent) const { return (count - 1) * stride + reach() - before - extent; }
    // Whether each window is just the input's element at its own position.
    bool is_identity(const Dim& extent) const {
      return size == 1 && stride == 1 && before == 0 && count == extent;
    }
  };

  // One for each axis between the rows and the channels. Taps are numbered with the last fastest.
  std::vector<Axis> axes;

  int64_t taps() const;
};

constexpr int64_t kMostTaps = 1 << 20;

// A node keeps its window in two attributes: "window" has size, stride and dilation for each axis,
// and "window_range" has before and count.
bool has_window(const Node& node);
Window window_of(const Node& node);
void set_window(Node& node, const Window& window);

// For OpDef::infer. Checks the window against the first input, and returns
// [rows, counts..., channels].
TensorType windowed_type(const Graph& graph, const Node& node);
// The same, with taps * channels at the end.
TensorType unfolded_type(const Graph& graph, const Node& node);

// For OpDef::carry_axis: the rows, and the axes along which the window is the identity.
std::optional<int> carry_window_axis(const Graph& graph, const Node& node, int input, int axis,
                                     int output);

// A node's window in the numbers of one call. A line is the channels at one position.
class WindowGrid {
 public:
  struct Axis {
    int64_t extent;  // Of the input.
    int64_t size;
    int64_t stride;
    int64_t dilation;
    int64_t before;
    int64_t count;
  };

  // Allocates nothing. Throws if a position would overflow.
  WindowGrid(const Node& node, const Shape& x, Symbols symbols);

  std::span<const Axis> axes() const { return std::span(axes_).first(rank_); }
  int64_t channels() const { return channels_; }
  int64_t taps() const { return taps_; }
  // In all the rows together.
  int64_t windows() const { return windows_; }

  // The input's line under a tap of a window, or nothing if that is outside.
  std::optional<int64_t> line_at(int64_t window, int64_t tap) const;

 private:
  std::array<Axis, Shape::kMaxRank - 2> axes_{};
  size_t rank_;
  int64_t channels_;
  int64_t taps_ = 1;
  int64_t windows_;
};

}  // namespace tael
