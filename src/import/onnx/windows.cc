#include <limits>

#include "import/onnx/extents.h"
#include "import/onnx/operators.h"

// Convolution and pooling, over tensors of [batch, positions..., channels].

namespace tael::onnx {
namespace {

// Each position within a window becomes a node.
constexpr int64_t kMaxTaps = 1024;

// How windows move along one axis.
struct Window {
  int axis = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim before;
  Dim after;
  Dim overhang;  // What the last window needs beyond the padding, under ceil_mode.
  Dim count;

  int64_t reach() const { return (size - 1) * dilation + 1; }

  // Element `index` of every window of a padded tensor.
  Operand tap(Operand x, int64_t index) const {
    return slice(x, axis, index * dilation, count, stride);
  }
};

Axes per_axis(const Layer& layer, std::string_view name, size_t count, int64_t least) {
  const Axes values = layer.has(name) ? layer.integers(name) : Axes(count, least);
  check_model(values.size() == count, "'{}' must have {} values", name, count);
  for (const int64_t value : values)
    check_model(value >= least && value <= INT32_MAX, "'{}' cannot be {}", name, value);
  return values;
}

void place(Window& window, const Dim& extent, const Layer& layer) {
  Graph& graph = layer.graph();
  const std::string padding = layer.text("auto_pad", "NOTSET");
  const Dim covering = floor_div(extent + window.stride - 1, window.stride);
  if (padding == "SAME_UPPER" || padding == "SAME_LOWER") {
    const Dim total = larger(graph, (covering - 1) * window.stride + window.reach() - extent, 0);
    window.before = floor_div(padding == "SAME_UPPER" ? total : total + 1, 2);
    window.after = total - window.before;
    window.count = covering;
    return;
  }
  refuse_if(padding != "NOTSET" && padding != "VALID", fmt::format("the padding '{}'", padding));
  if (padding == "VALID") window.before = window.after = 0;

  const Dim room = extent + window.before + window.after - window.reach();
  const bool round_up = layer.flag("ceil_mode") && padding == "NOTSET";
  const Dim travel = round_up ? room + window.stride - 1 : room;
  graph.require(travel, fmt::format("an axis of {} is too short for a window of {}",
                                    extent.to_string(graph.symbols), window.reach()));
  window.count = floor_div(travel, window.stride) + 1;
  if (!round_up) return;
  // No window starts in the padding at the end.
  window.count = smaller(graph, window.count,
                         floor_div(extent + window.before + window.stride - 1, window.stride));
  window.overhang = larger(graph, (window.count - 1) * window.stride - room, 0);
}

std::vector<Window> windows_of(const Layer& layer, Operand x, const Axes& sizes) {
  const size_t axes = sizes.size();
  const Axes strides = per_axis(layer, "strides", axes, 1);
  const Axes dilations = per_axis(layer, "dilations", axes, 1);
  const Axes pads = per_axis(layer, "pads", 2 * axes, 0);
  std::vector<Window> windows;
  for (size_t i = 0; i < axes; ++i) {
    check_model(sizes[i] >= 1 && sizes[i] <= INT32_MAX, "a window cannot be {} wide", sizes[i]);
    Window window{static_cast<int>(i) + 1, sizes[i], strides[i], dilations[i], pads[i],
                  pads[axes + i]};
    place(window, x.dim(window.axis), layer);
    windows.push_back(window);
  }
  return windows;
}

Operands taps_of(Operand x, const Window& window) {
  refuse_if(window.size > kMaxTaps, fmt::format("a window of over {} positions", kMaxTaps));
  Operands taps;
  for (int64_t index = 0; index < window.size; ++index) taps.push_back(window.tap(x, index));
  return taps;
}

// Each window's elements side by side, as [batch, positions..., window... * channels].
Operand unfold(Operand x, const std::vector<Window>& windows) {
  const Operand zero = x.builder().scalar(0, x.dtype());
  for (auto window = windows.rbegin(); window != windows.rend(); ++window)
    x = concat(taps_of(pad(x, window->axis, window->before, window->after, zero), *window), -1);
  return x;
}

// `weights` is [window..., channels of a group, outputs].
Operand convolve(Operand x, Operand weights, const std::vector<Window>& windows, int64_t groups) {
  const int64_t inputs = weights.dim(-2).constant();
  const int64_t outputs = weights.dim(-1).constant();
  check_model(groups >= 1 && groups <= outputs && outputs % groups == 0,
              "{} outputs do not make {} groups", outputs, groups);
  unify(x.graph(), x.dim(-1), Dim(inputs) * groups);
  const Operand matrix =
      reshape(weights, {product(part(weights.dims(), 0, x.rank() - 1)), outputs});

  if (groups > 1 && inputs == 1 && outputs == groups) {
    const Operand wide = unfold(x, windows);
    const Operand taps = reshape(wide, joined(part(wide.dims(), 0, x.rank() - 1), matrix.dims()));
    return squeeze(reduce(taps * matrix, Reduction::Sum, {-2}), {-2});
  }
  Operands parts;
  for (int64_t group = 0; group < groups; ++group) {
    const Operand wide = unfold(slice(x, -1, group * inputs, inputs), windows);
    parts.push_back(matmul(wide, slice(matrix, 1, group * (outputs / groups), outputs / groups)));
  }
  return concat(parts, -1);
}

Operand convolution(const Layer& layer) {
  const Operand x = to_channels_last(layer.input(0));
  const Operand weights = layer.input(1);
  expect_rank(weights, x.rank(), "the weights");
  Axes order = axis_range(2, x.rank());
  Axes sizes;
  for (const int64_t axis : order) sizes.push_back(weights.dim(axis).constant());
  order.insert(order.end(), {1, 0});

  const Operand sums = convolve(x, transpose(weights, order), windows_of(layer, x, sizes),
                                layer.integer("group", 1));
  const std::optional<Operand> bias = layer.optional_input(2);
  return to_channels_first(bias ? sums + *bias : sums);
}

// The sum or the maximum of each window of a padded tensor.
Operand pool_axis(Operand x, const Window& window, Reduction reduction) {
  if (window.dilation == 1 && (window.stride == window.size || window.count == 1)) {
    Dims dims = x.dims();
    dims[window.axis] = window.size;
    dims.insert(dims.begin() + window.axis, window.count);
    const Operand tiles = reshape(slice(x, window.axis, 0, window.count * window.size), dims);
    return squeeze(reduce(tiles, reduction, {window.axis + 1}), {window.axis + 1});
  }
  const Operands taps = taps_of(x, window);
  Operand result = taps[0];
  for (size_t i = 1; i < taps.size(); ++i) {
    result = map(result, taps[i], [&](Expr a, Expr b) {
      return reduction == Reduction::Sum ? a + b : maximum(a, b);
    });
  }
  return result;
}

Operand pool(Operand x, const std::vector<Window>& windows, Reduction reduction, double padding) {
  const double neutral = reduction == Reduction::Sum ? 0 : -std::numeric_limits<double>::infinity();
  for (const Window& window : windows) {
    x = pad(x, window.axis, window.before, window.after, x.builder().scalar(padding, x.dtype()));
    x = pad(x, window.axis, 0, window.overhang, x.builder().scalar(neutral, x.dtype()));
  }
  for (const Window& window : windows) x = pool_axis(x, window, reduction);
  return x;
}

std::vector<Window> pooling_windows(const Layer& layer, Operand x) {
  check_model(layer.has("kernel_shape"), "the attribute 'kernel_shape' is missing");
  return windows_of(layer, x, per_axis(layer, "kernel_shape", x.rank() - 2, 1));
}

Operand max_pool(const Layer& layer) {
  const Operand x = to_channels_last(layer.input(0));
  return to_channels_first(
      pool(x, pooling_windows(layer, x), Reduction::Max, -std::numeric_limits<double>::infinity()));
}

Operand average_pool(const Layer& layer) {
  const Operand x = to_channels_last(layer.input(0));
  const std::vector<Window> windows = pooling_windows(layer, x);
  Dims positions = x.dims();
  positions.front() = positions.back() = 1;
  const Operand ones = expand(layer.builder().scalar(1, x.dtype()), positions);
  const Operand counts = pool(ones, windows, Reduction::Sum, layer.flag("count_include_pad"));
  return to_channels_first(pool(x, windows, Reduction::Sum, 0) / counts);
}

}  // namespace

std::span<const Operator> window_operators() {
  static const Operator kOperators[] = {
      {"AveragePool", average_pool,
       "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
      {"Conv", convolution, "auto_pad dilations group kernel_shape pads strides",
       "Any number of axes, but built for sequences: it copies each window"},
      {"MaxPool", max_pool, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
       "The first output only"},
  };
  return kOperators;
}

}  // namespace tael::onnx
