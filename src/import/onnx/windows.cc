#include <utility>

#include "import/onnx/extents.h"
#include "import/onnx/operators.h"
#include "ops/convolution.h"

// Convolution and pooling, over tensors of [batch, positions..., channels].

namespace tael::onnx {
namespace {

// The padding that the model states after each axis, which only an average needs.
struct PaddedWindow : Window {
  Dims after;
};

Axes per_axis(const Layer& layer, std::string_view name, size_t count, int64_t least) {
  const Axes values = layer.has(name) ? layer.integers(name) : Axes(count, least);
  check_model(values.size() == count, "'{}' must have {} values", name, count);
  for (const int64_t value : values)
    check_model(value >= least && value <= INT32_MAX, "'{}' cannot be {}", name, value);
  return values;
}

std::string padding_mode(const Layer& layer) {
  std::string mode = layer.text("auto_pad", "NOTSET");
  refuse_if(mode != "NOTSET" && mode != "VALID" && mode != "SAME_UPPER" && mode != "SAME_LOWER",
            fmt::format("the padding '{}'", mode));
  return mode;
}

// The window as the attributes state it, with no counts yet.
PaddedWindow stated_window(const Layer& layer, const Axes& sizes) {
  const size_t axes = sizes.size();
  const Axes strides = per_axis(layer, "strides", axes, 1);
  const Axes dilations = per_axis(layer, "dilations", axes, 1);
  const Axes pads =
      padding_mode(layer) == "NOTSET" ? per_axis(layer, "pads", 2 * axes, 0) : Axes(2 * axes);
  PaddedWindow window;
  for (size_t i = 0; i < axes; ++i) {
    check_model(sizes[i] >= 1 && sizes[i] <= INT32_MAX, "a window cannot be {} wide", sizes[i]);
    window.axes.push_back({sizes[i], strides[i], dilations[i], pads[i]});
    window.after.emplace_back(pads[axes + i]);
  }
  return window;
}

void place(Window::Axis& axis, Dim& after, const Dim& extent, const Layer& layer) {
  Graph& graph = layer.graph();
  const std::string mode = padding_mode(layer);
  if (mode.starts_with("SAME")) {
    axis.count = floor_div(extent + axis.stride - 1, axis.stride);
    const Dim total = larger(graph, axis.after(extent), 0);
    axis.before = floor_div(mode == "SAME_UPPER" ? total : total + 1, 2);
    after = total - axis.before;
    return;
  }
  const Dim room = extent + axis.before + after - axis.reach();
  const bool round_up = layer.flag("ceil_mode") && mode == "NOTSET";
  const Dim travel = round_up ? room + axis.stride - 1 : room;
  graph.require(travel, fmt::format("an axis of {} is too short for a window of {}",
                                    extent.to_string(graph.symbols), axis.reach()));
  axis.count = floor_div(travel, axis.stride) + 1;
  // No window starts in the padding at the end.
  if (round_up) {
    axis.count =
        smaller(graph, axis.count, floor_div(extent + axis.before + axis.stride - 1, axis.stride));
  }
}

PaddedWindow window_over(const Layer& layer, Operand x, const Axes& sizes) {
  PaddedWindow window = stated_window(layer, sizes);
  for (size_t i = 0; i < sizes.size(); ++i)
    place(window.axes[i], window.after[i], x.dim(static_cast<int64_t>(i) + 1), layer);
  return window;
}

Axes kernel_sizes(Operand x, Operand weights) {
  expect_rank(weights, x.rank(), "the weights");
  check_model(x.rank() >= 3, "{} has no positions to convolve", x.describe());
  Axes sizes;
  for (const Dim& size : part(weights.dims(), 2, x.rank())) sizes.push_back(size.constant());
  return sizes;
}

// Each of the last axis's elements, so many times over.
Operand repeat_channels(Operand x, int64_t times) {
  if (times == 1) return x;
  return flatten_from(expand(unsqueeze(x, {-1}), joined(x.dims(), {times})), x.rank() - 1);
}

// `weights` is [taps..., channels of a group, outputs].
Operand convolve(Operand x, Operand weights, std::optional<Operand> bias, const Window& window,
                 int64_t groups) {
  Builder& builder = x.builder();
  const int64_t inputs = weights.dim(-2).constant();
  const int64_t outputs = weights.dim(-1).constant();
  check_model(groups >= 1 && groups <= outputs && outputs % groups == 0,
              "{} outputs do not make {} groups", outputs, groups);
  unify(x.graph(), x.dim(-1), Dim(inputs) * groups);
  const int64_t each = outputs / groups;
  const Operand matrix = reshape(weights, {Dim(inputs) * window.taps(), outputs});

  if (groups > 1 && inputs == 1 && x.dtype() == DType::F32) {
    const Operand shift = bias ? *bias : expand(builder.scalar(-0.0, DType::F32), {outputs});
    return builder.adopt(
        add_depthwise(x.graph(), repeat_channels(x, each).id(), matrix.id(), shift.id(), window));
  }
  Operands parts;
  for (int64_t group = 0; group < groups; ++group) {
    const Operand own = groups == 1 ? x : slice(x, -1, group * inputs, inputs);
    const Operand sums = matmul(builder.adopt(add_unfold(x.graph(), own.id(), window)),
                                slice(matrix, 1, group * each, each));
    parts.push_back(bias ? sums + slice(*bias, 0, group * each, each) : sums);
  }
  return concat(parts, -1);
}

std::optional<Operand> bias_for(const Layer& layer, const Dim& outputs) {
  const std::optional<Operand> bias = layer.optional_input(2);
  return bias ? std::optional(reshape(*bias, {outputs})) : std::nullopt;
}

Operand convolution(const Layer& layer) {
  const Operand x = to_channels_last(layer.input(0));
  const Operand weights = layer.input(1);
  const Window window = window_over(layer, x, kernel_sizes(x, weights));
  Axes order = axis_range(2, x.rank());
  order.insert(order.end(), {1, 0});
  return to_channels_first(convolve(x, transpose(weights, order), bias_for(layer, weights.dim(0)),
                                    window, layer.integer("group", 1)));
}

// A transposed convolution with stride s is an ordinary one that computes s neighbouring outputs,
// its phases, as so many times the channels. Output q * s + r takes input q - j times tap
// j * s + r, so no zero is ever put between the inputs.
struct Phases {
  Window::Axis window;
  int64_t count;  // The stride.
  Dim skipped;    // Outputs before the first that is wanted.
  Dim kept;
};

Phases phases_of(const Layer& layer, const Window::Axis& axis, const Dim& after, const Dim& extent,
                 int64_t added, std::optional<int64_t> stated) {
  const std::string mode = padding_mode(layer);
  const Dim full = (extent - 1) * axis.stride + axis.reach() + added;
  Dim before = axis.before;
  Dim kept = full - before - after;
  if (stated || mode.starts_with("SAME")) {
    kept = stated ? Dim(*stated) : extent * axis.stride;
    const Dim total = larger(layer.graph(), full - kept, 0);
    before = floor_div(mode == "SAME_UPPER" ? total : total + 1, 2);
  }
  layer.graph().require(kept - 1, "the padding leaves a transposed convolution no output");
  Window::Axis window{.size = (axis.reach() + axis.stride - 1) / axis.stride};
  if (axis.stride == 1) window = {.size = axis.size, .dilation = axis.dilation};
  const Dim first = floor_div(before, axis.stride);
  const Dim skipped = before - first * axis.stride;
  window.before = Dim(window.reach() - 1) - first;
  window.count = floor_div(skipped + kept + axis.stride - 1, axis.stride);
  return {window, axis.stride, skipped, kept};
}

// From weights [done, size, rest, phases so far, outputs of a group] to
// [done * taps, rest, phases, outputs of a group].
Operand split_into_phases(Operand weights, const Window::Axis& axis, const Phases& phases) {
  const Dims dims = weights.dims();
  const Operand zero = weights.builder().scalar(0, weights.dtype());
  const int64_t taps = phases.window.size;
  if (phases.count > 1) {
    const Operand spaced = pad(unsqueeze(weights, {2}), 2, 0, axis.dilation - 1, zero);
    weights = reshape(spaced, joined({dims[0], axis.size * axis.dilation}, part(dims, 2, 5)));
    weights =
        pad(slice(weights, 1, 0, axis.reach()), 1, 0, taps * phases.count - axis.reach(), zero);
  }
  weights = reshape(weights, joined({dims[0], taps, phases.count}, part(dims, 2, 5)));
  weights = move_axis(slice(weights, 1, taps - 1, taps, -1), 2, 4);
  return reshape(weights, {dims[0] * taps, dims[2], dims[3] * phases.count, dims[4]});
}

// Moves the outermost phases in each group's channels to their places along an axis.
Operand interleave(Operand x, int axis, const Phases& phases, int64_t groups) {
  Dims dims = x.dims();
  const Dim rest = floor_div(dims.back(), Dim(groups) * phases.count);
  const Dim between = product(part(dims, axis + 1, x.rank() - 1)) * groups;
  x = reshape(x, {dims[0], product(part(dims, 1, axis + 1)), between, phases.count, rest});
  dims[axis] = dims[axis] * phases.count;
  dims.back() = rest * groups;
  return slice(reshape(move_axis(x, 3, 2), dims), axis, phases.skipped, phases.kept);
}

Operand transposed_convolution(const Layer& layer) {
  const Operand x = to_channels_last(layer.input(0));
  const Operand given = layer.input(1);  // [inputs, outputs of a group, sizes...]
  const Axes sizes = kernel_sizes(x, given);
  const int axes = x.rank() - 2;
  const int64_t groups = layer.integer("group", 1);
  const int64_t channels = given.dim(0).constant();
  check_model(groups >= 1 && channels >= groups && channels % groups == 0,
              "{} inputs do not make {} groups", channels, groups);
  const Dim each = given.dim(1);
  const PaddedWindow stated = stated_window(layer, sizes);
  const Axes added = per_axis(layer, "output_padding", axes, 0);
  const Axes shape = layer.has("output_shape") ? per_axis(layer, "output_shape", axes, 1) : Axes();

  Operand weights = reshape(given, {groups, channels / groups, each, stated.taps()});
  weights = reshape(transpose(weights, {3, 1, 0, 2}), {1, Dim(stated.taps()) * channels, 1, each});
  std::vector<Phases> phases;
  Window window;
  for (int i = 0; i < axes; ++i) {
    phases.push_back(phases_of(layer, stated.axes[i], stated.after[i], x.dim(i + 1), added[i],
                               shape.empty() ? std::nullopt : std::optional(shape[i])));
    window.axes.push_back(phases[i].window);
    const Dims dims = weights.dims();
    weights = split_into_phases(
        reshape(weights, {dims[0], sizes[i], floor_div(dims[1], sizes[i]), dims[2], dims[3]}),
        stated.axes[i], phases[i]);
  }
  const Dims columns{groups, weights.dim(2), each};
  std::optional<Operand> bias = bias_for(layer, each * groups);
  if (bias) bias = flatten_from(expand(reshape(*bias, {groups, 1, each}), columns), 0);
  Operand y = convolve(x, reshape(weights, {window.taps(), channels / groups, product(columns)}),
                       bias, window, groups);
  for (int i = 0; i < axes; ++i) y = interleave(y, i + 1, phases[i], groups);
  return to_channels_first(y);
}

Operand pool(Operand x, const Window& window, Reduction reduction) {
  return x.builder().adopt(add_pool(x.graph(), x.id(), window, reduction));
}

PaddedWindow pooling_window(const Layer& layer, Operand x) {
  check_model(layer.has("kernel_shape"), "the attribute 'kernel_shape' is missing");
  return window_over(layer, x, per_axis(layer, "kernel_shape", x.rank() - 2, 1));
}

Operand max_pool(const Layer& layer) {
  const Operand x = to_channels_last(layer.input(0));
  return to_channels_first(pool(x, pooling_window(layer, x), Reduction::Max));
}

// How many taps of each window count toward its average.
Operand counted_taps(Operand x, PaddedWindow window, bool with_padding) {
  Dims dims = x.dims();
  dims.front() = dims.back() = 1;
  bool all_count = true;
  for (size_t i = 0; i < window.axes.size(); ++i) {
    Window::Axis& axis = window.axes[i];
    if (with_padding) dims[i + 1] = dims[i + 1] + std::exchange(axis.before, 0) + window.after[i];
    all_count &= axis.before == 0 && surely_non_negative(x.graph(), 0 - axis.after(dims[i + 1]));
  }
  if (all_count) return x.builder().scalar(static_cast<double>(window.taps()), x.dtype());
  return pool(expand(x.builder().scalar(1, x.dtype()), dims), window, Reduction::Sum);
}

Operand average_pool(const Layer& layer) {
  const Operand x = to_channels_last(layer.input(0));
  const PaddedWindow window = pooling_window(layer, x);
  return to_channels_first(pool(x, window, Reduction::Sum) /
                           counted_taps(x, window, layer.flag("count_include_pad")));
}

Operand lp_pool(const Layer& layer) {
  const Operand x = to_channels_last(layer.input(0));
  const auto p = static_cast<double>(layer.integer("p", 2));
  check_model(p >= 1, "'p' cannot be {}", p);
  const auto raised = [](Operand base, double exponent) {
    return map(base,
               [&](Expr v) { return Expr::apply(ScalarOp::Power, abs(v), v.like(exponent)); });
  };
  return to_channels_first(
      raised(pool(raised(x, p), pooling_window(layer, x), Reduction::Sum), 1 / p));
}

}  // namespace

std::span<const Operator> window_operators() {
  static const Operator kOperators[] = {
      {"AveragePool", average_pool,
       "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
      {"Conv", convolution, "auto_pad dilations group kernel_shape pads strides"},
      {"ConvTranspose", transposed_convolution,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
      {"LpPool", lp_pool, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
      {"MaxPool", max_pool, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
       "The first output only"},
  };
  return kOperators;
}

}  // namespace tael::onnx
