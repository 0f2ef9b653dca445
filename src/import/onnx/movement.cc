#include <algorithm>

#include "import/onnx/extents.h"
#include "import/onnx/operators.h"

namespace tael::onnx {
namespace {

// Exporters write "to the end" as a number at least this large.
constexpr int64_t kEndless = 1'000'000'000;

Operand concatenate(const Layer& layer) {
  return concat(layer.inputs(),
                layer.integer("axis", layer.opset() < 4 ? 1 : std::optional<int64_t>()));
}

Operand permute(const Layer& layer) {
  const Operand x = layer.input(0);
  Axes reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, layer.has("perm") ? layer.integers("perm") : reversed);
}

// Picks the positions of a slice, keeping its extents as plain as it can: shapes further on only
// match if they are written alike.
class SliceBounds {
 public:
  SliceBounds(Operand x, int axis) : graph_(x.graph()), extent_(x.dim(axis)) {}

  // A bound as a position from `low` to `extent + high`.
  Dim place(const Dim& bound, int64_t low, int64_t high) const {
    Dim top = extent_ + high;
    if (bound.is_constant() && !extent_.is_constant()) {
      if (bound.constant() >= kEndless) return top;
      if (bound.constant() <= -kEndless) return low;
    }
    if (bound.is_constant() && bound.constant() < 0) return at_least(extent_ + bound, low);
    if (bound.is_constant()) return top - at_least(top - bound, 0);

    if (!surely_non_negative(graph_, bound) && surely_non_negative(graph_, 0 - bound)) {
      demand(0 - bound - 1);
      demand(extent_ + bound - low);
      return extent_ + bound;
    }
    demand(bound);
    demand(top - bound);
    return bound;
  }

  // max(value, floor). Where only an empty axis would tell them apart, that is refused instead.
  Dim at_least(const Dim& value, const Dim& floor) const {
    if (value.is_constant() || !surely_non_negative(graph_, value - floor + 1))
      return larger(graph_, value, floor);
    demand(value - floor);
    return value;
  }

 private:
  void demand(const Dim& non_negative) const {
    if (surely_non_negative(graph_, non_negative)) return;
    graph_.require(
        non_negative,
        fmt::format("the model slices an axis of {}, which needs {} to be 0 or more",
                    extent_.to_string(graph_.symbols), non_negative.to_string(graph_.symbols)));
  }

  Graph& graph_;
  Dim extent_;
};

Operand slice_axis(Operand x, int axis, const Dim& start, const Dim& end, int64_t step) {
  check_model(step != 0, "a step is 0");
  step = std::clamp(step, -kEndless, kEndless);
  if (x.dim(axis) == 0) return x;
  const SliceBounds bounds(x, axis);
  const Dim first = step > 0 ? bounds.place(start, 0, 0) : bounds.place(start, 0, -1);
  const Dim stop = step > 0 ? bounds.place(end, 0, 0) : bounds.place(end, -1, -1);
  const Dim span = bounds.at_least(step > 0 ? stop - first : first - stop, 0);
  const Dim count = floor_div(span + std::abs(step) - 1, std::abs(step));
  return count == 0 ? slice(x, axis, 0, 0) : slice(x, axis, first, count, count == 1 ? 1 : step);
}

Operand slice_axes(const Layer& layer) {
  const auto bounds = [&](std::string_view attribute, size_t index) {
    const Axes listed = layer.integers(attribute);
    return layer.has(attribute) ? Dims(listed.begin(), listed.end()) : layer.extents_at(index);
  };
  const Dims starts = bounds("starts", 1);
  const Dims ends = bounds("ends", 2);
  const Axes axes = layer.list("axes", 3).value_or(axis_range(0, static_cast<int>(starts.size())));
  const Axes steps = layer.list("steps", 4).value_or(Axes(starts.size(), 1));
  check_model(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "its starts, ends, axes and steps differ in length");
  Operand x = layer.input(0);
  normalize_axes(axes, x.rank());
  for (size_t i = 0; i < axes.size(); ++i)
    x = slice_axis(x, normalize_axis(axes[i], x.rank()), starts[i], ends[i], steps[i]);
  return x;
}

Dims split_sizes(const Layer& layer, const Dim& extent) {
  const Axes listed = layer.integers("split");
  if (!listed.empty()) return {listed.begin(), listed.end()};
  if (layer.optional_input(1)) return layer.extents_at(1);
  const int64_t count = std::ssize(layer.node().outputs);
  check_model(count > 0 && layer.integer("num_outputs", count) == count,
              "'num_outputs' is not the number of its outputs");
  Dims sizes(count, floor_div(extent + count - 1, count));
  sizes.back() = extent - sizes[0] * (count - 1);
  return sizes;
}

Operands split(const Layer& layer) {
  const Operand x = layer.input(0);
  const int64_t axis = layer.integer("axis", 0);
  const Dims sizes = split_sizes(layer, x.dim(axis));
  check_model(sizes.size() == layer.node().outputs.size(), "it has {} sizes for {} outputs",
              sizes.size(), layer.node().outputs.size());
  return cut_into(x, axis, sizes);
}

Operand repeat_axis(Operand x, int axis, const Dim& times) {
  Dims dims = x.dims();
  Dims stacked = dims;
  stacked.insert(stacked.begin() + axis, times);
  dims[axis] = dims[axis] * times;
  if (x.dim(axis) == 1) return expand(x, dims);
  return times == 1 ? x : reshape(expand(unsqueeze(x, {axis}), stacked), dims);
}

Operand tile(const Layer& layer) {
  Operand x = layer.input(0);
  const Dims repeats = layer.extents_at(1);
  check_model(repeats.size() == x.rank(), "it needs one count for each axis of {}", x.describe());
  for (int axis = 0; axis < x.rank(); ++axis) x = repeat_axis(x, axis, repeats[axis]);
  return x;
}

// The `count` elements that a mode puts before or after an axis.
Operand margin(Operand x, int axis, const Dim& count, bool before, std::string_view mode) {
  const Dim extent = x.dim(axis);
  if (count == 0) return slice(x, axis, 0, 0);
  if (mode == "edge") return repeat_axis(slice(x, axis, before ? 0 : extent - 1, 1), axis, count);
  if (mode == "wrap") return slice(x, axis, before ? extent - count : 0, count);
  refuse_if(mode != "reflect", fmt::format("the mode '{}'", mode));
  return slice(x, axis, before ? count : extent - 2, count, -1);
}

Operand pad_axes(const Layer& layer) {
  Operand x = layer.input(0);
  const Axes listed = layer.integers("pads");
  const Dims pads = layer.has("pads") ? Dims(listed.begin(), listed.end()) : layer.extents_at(1);
  const Axes axes = layer.list("axes", 3).value_or(axis_range(0, x.rank()));
  check_model(pads.size() == 2 * axes.size(), "it has {} pads for {} axes", pads.size(),
              axes.size());
  const std::string mode = layer.text("mode", "constant");
  const std::optional<Operand> given = layer.optional_input(2);
  const Operand value =
      given ? reshape(*given, {}) : layer.builder().scalar(layer.number("value", 0), x.dtype());

  normalize_axes(axes, x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = normalize_axis(axes[i], x.rank());
    // A negative pad removes elements.
    const Dim before = larger(layer.graph(), pads[i], 0);
    const Dim after = larger(layer.graph(), pads[axes.size() + i], 0);
    const Dim cut = before - pads[i];
    x = slice(x, axis, cut, x.dim(axis) - cut - (after - pads[axes.size() + i]));
    x = mode == "constant"
            ? pad(x, axis, before, after, value)
            : concat({margin(x, axis, before, true, mode), x, margin(x, axis, after, false, mode)},
                     axis);
  }
  return x;
}

Operand centre_crop_or_pad(const Layer& layer) {
  Operand x = layer.input(0);
  const Dims sizes = layer.extents_at(1);
  const Axes axes = layer.has("axes") ? layer.integers("axes") : axis_range(0, x.rank());
  check_model(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(),
              axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim kept = smaller(layer.graph(), x.dim(axes[i]), sizes[i]);
    const Dim before = floor_div(sizes[i] - kept, 2);
    x = pad(slice(x, axes[i], floor_div(x.dim(axes[i]) - kept, 2), kept), axes[i], before,
            sizes[i] - kept - before, layer.builder().scalar(0, x.dtype()));
  }
  return x;
}

// Whether each channel's block lies together among the channels, as in PyTorch's pixel shuffle.
bool has_channels_outermost(const Layer& layer) {
  expect_rank(layer.input(0), 4, "the input");
  check_model(layer.integer("blocksize") > 0, "'blocksize' must be positive");
  return layer.text("mode", "DCR") == "CRD";
}

Operand depth_to_space(const Layer& layer) {
  const bool outermost = has_channels_outermost(layer);
  const Dims dims = layer.input(0).dims();
  const Dim side = layer.integer("blocksize");
  const Dim channels = floor_div(dims[1], side * side);
  const Dims split = outermost ? Dims{channels, side, side} : Dims{side, side, channels};
  const Operand blocks =
      reshape(layer.input(0), joined(joined({dims[0]}, split), part(dims, 2, 4)));
  return reshape(transpose(blocks, outermost ? Axes{0, 1, 4, 2, 5, 3} : Axes{0, 3, 4, 1, 5, 2}),
                 {dims[0], channels, dims[2] * side, dims[3] * side});
}

Operand space_to_depth(const Layer& layer) {
  const bool outermost = has_channels_outermost(layer);
  const Dims dims = layer.input(0).dims();
  const Dim side = layer.integer("blocksize");
  const Dim height = floor_div(dims[2], side);
  const Dim width = floor_div(dims[3], side);
  const Operand blocks = reshape(layer.input(0), {dims[0], dims[1], height, side, width, side});
  return reshape(transpose(blocks, outermost ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4}),
                 {dims[0], dims[1] * side * side, height, width});
}

Operand triangle(const Layer& layer) {
  const Operand x = layer.input(0);
  const Operand diagonal = layer.optional_input(1).value_or(layer.builder().scalar(0, DType::I64));
  const bool upper = layer.flag("upper", true);
  const Operand kept = map(positions(x, -1) - positions(x, -2), reshape(diagonal, {}),
                           [&](Expr offset, Expr k) { return upper ? offset >= k : offset <= k; });
  return map(kept, x, [](Expr keep, Expr value) { return select(keep, value, value.like(0)); });
}

}  // namespace

std::span<const Operator> movement_operators() {
  static const Operator kOperators[] = {
      {"CenterCropPad", centre_crop_or_pad, "axes"},
      {"Concat", concatenate, "axis"},
      {"DepthToSpace", depth_to_space, "blocksize mode"},
      {"Pad", pad_axes, "mode pads value", "`reflect` and `wrap` go round at most once"},
      {"Slice", slice_axes, "starts ends axes",
       "A bound that is computed from a dynamic axis must lie within the sliced one"},
      {"SpaceToDepth", space_to_depth, "blocksize mode"},
      {"Split", split, "axis split num_outputs"},
      {"Tile", tile},
      {"Transpose", permute, "perm"},
      {"Trilu", triangle, "upper"},
  };
  return kOperators;
}

}  // namespace tael::onnx
