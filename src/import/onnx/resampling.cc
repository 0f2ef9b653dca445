// Operators that read a tensor between its elements. Coordinates are computed in float32, as ONNX
// Runtime and PyTorch compute them, so that a tie goes to the same neighbour.

#include <algorithm>
#include <cmath>

#include "import/onnx/constants.h"
#include "import/onnx/indexing.h"
#include "import/onnx/operators.h"

namespace tael::onnx {
namespace {

constexpr double kMostReach = 4096;
constexpr int64_t kMostCorners = 256;

Expr rounded_down(Expr x) { return Expr::apply(ScalarOp::Floor, x); }
Expr rounded_up(Expr x) { return Expr::apply(ScalarOp::Ceil, x); }
Expr within_axis(Expr at, Expr size) { return minimum(maximum(at, at.like(0)), size - 1.0); }
Expr is_in_axis(Expr at, Expr size) { return (at >= at.like(0)) & (at <= size - 1.0); }

Operand size_as_float(Builder& builder, const Dim& size) {
  return cast(builder.extent(size), DType::F32);
}

// The weight of an element at this distance: a triangle, or Keys's cubic with the coefficient `a`.
Expr tap_weight(Expr distance, bool cubic, double a) {
  const Expr d = abs(distance);
  if (!cubic) return relu(d.like(1) - d);
  return select(d < 1.0, (d * (a + 2) - (a + 3)) * d * d + 1.0,
                select(d < 2.0, ((d * a - 5 * a) * d + 8 * a) * d - 4 * a, d.like(0)));
}

struct ResizedAxis {
  int axis = 0;
  Dim size;
  std::optional<float> scale;  // Empty where it follows from dynamic extents.
  double first = 0;            // The region of interest, as shares of the axis.
  double last = 1;
};

// Upsample, and Resize in opset 10, have none of the later attributes and work in one way.
bool is_early_resize(const Layer& layer) { return layer.opset() < 11; }

std::string coordinate_mode(const Layer& layer) {
  return layer.text("coordinate_transformation_mode",
                    is_early_resize(layer) ? "asymmetric" : "half_pixel");
}

// Where along the input each output position lies.
Operand source_coordinates(const Layer& layer, const Dim& extent, const ResizedAxis& target) {
  Builder& builder = layer.builder();
  const Operand from = size_as_float(builder, extent);
  const Operand to = size_as_float(builder, target.size);
  const Operand factor = target.scale ? builder.scalar(*target.scale, DType::F32) : to / from;
  const std::string mode = coordinate_mode(layer);
  return map({cast(builder.range(0, target.size), DType::F32), from, to, factor},
             [&](std::span<const Expr> in) {
               const auto [at, old_size, size, scale] = std::tie(in[0], in[1], in[2], in[3]);
               const Expr centred = (at + 0.5) / scale - 0.5;
               const Expr last = old_size - 1.0;
               if (mode == "half_pixel") return centred;
               if (mode == "asymmetric") return at / scale;
               if (mode == "tf_half_pixel_for_nn") return (at + 0.5) / scale;
               if (mode == "pytorch_half_pixel") return select(size > 1.0, centred, at.like(0));
               if (mode == "align_corners")
                 return select(size > 1.0, at * last / (size - 1.0), at.like(0));
               if (mode == "half_pixel_symmetric")
                 return old_size * 0.5 * (at.like(1) - size / (scale * old_size)) + centred;
               refuse_if(mode != "tf_crop_and_resize", fmt::format("the coordinates '{}'", mode));
               return select(
                   size > 1.0,
                   last * target.first + at * (target.last - target.first) * last / (size - 1.0),
                   last * (0.5 * (target.first + target.last)));
             });
}

Operand read_at(Operand x, int axis, Operand places) {
  return gather(x,
                map(places, size_as_float(x.builder(), x.dim(axis)),
                    [](Expr at, Expr size) { return cast(within_axis(at, size), DType::I64); }),
                axis);
}

Operand nearest_along(const Layer& layer, Operand x, const ResizedAxis& target,
                      Operand coordinates) {
  const std::string early = target.scale && *target.scale < 1 ? "ceil" : "floor";
  const std::string mode =
      layer.text("nearest_mode", is_early_resize(layer) ? early : "round_prefer_floor");
  return read_at(x, target.axis, map(coordinates, [&](Expr at) {
                   if (mode == "floor") return rounded_down(at);
                   if (mode == "ceil") return rounded_up(at);
                   if (mode == "round_prefer_ceil") return rounded_down(at + 0.5);
                   refuse_if(mode != "round_prefer_floor", fmt::format("the rounding '{}'", mode));
                   return rounded_up(at - 0.5);
                 }));
}

Operand interpolate_along(const Layer& layer, Operand x, const ResizedAxis& target,
                          Operand coordinates, bool cubic) {
  Builder& builder = layer.builder();
  refuse_if(!is_float(x.dtype()), "interpolating between integers");
  // To shrink without aliasing, the filter is stretched over more of the input.
  const bool antialias = layer.flag("antialias");
  refuse_if(antialias && !target.scale, "antialiasing along a dynamic axis");
  const double squeeze_by = antialias ? std::min(*target.scale, 1.0F) : 1;
  const double reach = std::ceil((cubic ? 2 : 1) / squeeze_by);
  refuse_if(!(reach <= kMostReach), "so small a scale");
  const auto half = static_cast<int64_t>(reach);

  const Operand centres = unsqueeze(coordinates, {1});
  const Operand places = map(centres, builder.range(1 - half, 2 * half), [](Expr at, Expr tap) {
    return rounded_down(at) + cast(tap, DType::F32);
  });
  const bool excludes = layer.flag("exclude_outside");
  Operand weights = map(
      {places, centres, size_as_float(builder, x.dim(target.axis))}, [&](std::span<const Expr> in) {
        const Expr weight =
            tap_weight((in[0] - in[1]) * squeeze_by, cubic, layer.number("cubic_coeff_a", -0.75));
        return excludes ? select(is_in_axis(in[0], in[2]), weight, weight.like(0)) : weight;
      });
  if (excludes || antialias) weights = weights / reduce(weights, Reduction::Sum, {1});
  weights = unsqueeze(cast(weights, x.dtype()), axis_range(2, x.rank() + 1 - target.axis));
  return squeeze(
      reduce(read_at(x, target.axis, places) * weights, Reduction::Sum, {target.axis + 1}),
      {target.axis + 1});
}

Operand resize_axis(const Layer& layer, Operand x, const ResizedAxis& target) {
  const Dim extent = x.dim(target.axis);
  layer.graph().require(extent - 1, "an empty axis cannot be resized");
  const Operand coordinates = source_coordinates(layer, extent, target);
  const std::string mode = layer.text("mode", "nearest");
  if (mode == "nearest") return nearest_along(layer, x, target, coordinates);
  refuse_if(mode != "linear" && mode != "bilinear" && mode != "cubic",
            fmt::format("the mode '{}'", mode));
  return interpolate_along(layer, x, target, coordinates, mode == "cubic");
}

std::vector<double> numbers_at(const Layer& layer, size_t index) {
  if (!layer.optional_input(index)) return {};
  const std::optional<Tensor> constant = layer.input(index).constant();
  refuse_if(!constant, "a scale or a region that is computed");
  return to_doubles(*constant);
}

// floor(extent * scale). Along a dynamic axis, the scale must be a fraction that floats hold
// exactly.
Dim scaled_extent(const Dim& extent, float scale) {
  check_model(scale > 0 && scale < 0x1p20F, "a scale cannot be {}", scale);
  if (extent.is_constant())
    return static_cast<int64_t>(static_cast<float>(extent.constant()) * scale);
  int64_t divisor = 1;
  for (; scale != std::floor(scale); scale *= 2, divisor *= 2)
    refuse_if(divisor == 1024, "this scale along a dynamic axis");
  return floor_div(extent * static_cast<int64_t>(scale), divisor);
}

void fit_sizes(const Layer& layer, std::vector<ResizedAxis>& targets) {
  const Operand x = layer.input(0);
  const Dims sizes = layer.extents_at(3);
  check_model(sizes.size() == targets.size(), "it has {} sizes for {} axes", sizes.size(),
              targets.size());
  std::vector<float> scales;
  for (size_t at = 0; at < sizes.size(); ++at) {
    const Dim extent = x.dim(targets[at].axis);
    const std::optional<int64_t> rows = layer.builder().freed_batch;
    targets[at].size =
        rows && sizes[at] == *rows && extent == Dim::symbol(kBatchSymbol) ? extent : sizes[at];
    layer.graph().require(targets[at].size, "a size is negative");
    if (!extent.is_constant() || !sizes[at].is_constant()) continue;
    targets[at].scale =
        static_cast<float>(sizes[at].constant()) / static_cast<float>(extent.constant());
    scales.push_back(*targets[at].scale);
  }
  const std::string policy = layer.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || targets.empty()) return;
  refuse_if(scales.size() != targets.size(), "keeping the proportions of dynamic axes");
  const float scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
  for (ResizedAxis& target : targets) {
    target.scale = scale;
    target.size = std::llround(scale * static_cast<float>(x.dim(target.axis).constant()));
  }
}

Operand resize(const Layer& layer) {
  const Operand source = layer.input(0);
  const Axes axes = layer.has("axes") ? layer.integers("axes") : axis_range(0, source.rank());
  normalize_axes(axes, source.rank());
  const bool crops = coordinate_mode(layer) == "tf_crop_and_resize";
  const std::vector<double> region = crops ? numbers_at(layer, 1) : std::vector<double>();
  const std::vector<double> scales = layer.has("scales")
                                         ? layer.numbers("scales")
                                         : numbers_at(layer, is_early_resize(layer) ? 1 : 2);
  check_model((scales.empty() || scales.size() == axes.size()) &&
                  (!crops || region.size() == 2 * axes.size()),
              "its scales or its region do not fit {} axes", axes.size());
  std::vector<ResizedAxis> targets;
  for (size_t at = 0; at < axes.size(); ++at) {
    ResizedAxis& target =
        targets.emplace_back(ResizedAxis{normalize_axis(axes[at], source.rank())});
    if (crops)
      std::tie(target.first, target.last) = std::pair(region[at], region[axes.size() + at]);
    if (scales.empty()) continue;
    target.scale = static_cast<float>(scales[at]);
    target.size = scaled_extent(source.dim(target.axis), *target.scale);
  }
  if (scales.empty()) fit_sizes(layer, targets);
  std::erase_if(targets, [&](const ResizedAxis& target) {
    return target.size == source.dim(target.axis) && target.scale.value_or(1) == 1 &&
           target.first == 0 && target.last == 1;
  });

  Operand x = source;
  for (const ResizedAxis& target : targets) x = resize_axis(layer, x, target);
  for (const ResizedAxis& target : crops ? targets : std::vector<ResizedAxis>()) {
    const Dim extent = source.dim(target.axis);
    const Operand inside =
        map(source_coordinates(layer, extent, target), size_as_float(layer.builder(), extent),
            [](Expr at, Expr size) { return is_in_axis(at, size); });
    x = choose(unsqueeze(inside, axis_range(1, x.rank() - target.axis)), x,
               layer.builder().scalar(layer.number("extrapolation_value", 0), x.dtype()));
  }
  return x;
}

// An element that a sample reads: its position among those of the axes so far, and its weight.
struct Corner {
  Operand index;
  Operand weight;
};

// A whole position, folded into the axis as by mirrors at its ends.
Expr reflected(Expr at, Expr size, bool align_corners) {
  const Expr period = maximum((align_corners ? size - 1.0 : size) * 2, at.like(1));
  const Expr phase = Expr::apply(ScalarOp::FloorMod, at, period);
  return select(phase < size, phase, align_corners ? period - phase : period - phase - 1.0);
}

std::vector<Corner> corners_along(const Layer& layer, Operand share, const Dim& extent) {
  const std::string mode = layer.text("mode", "linear");
  const std::string padding = layer.text("padding_mode", "zeros");
  const bool aligned = layer.flag("align_corners");
  const bool cubic = mode.ends_with("cubic");
  refuse_if(!cubic && !mode.ends_with("linear") && mode != "nearest",
            fmt::format("the mode '{}'", mode));
  refuse_if(padding != "zeros" && padding != "border" && padding != "reflection",
            fmt::format("the padding '{}'", padding));
  const Operand size = cast(layer.builder().extent(extent), share.dtype());
  const Operand centre = map(share, size, [&](Expr s, Expr n) {
    return aligned ? (s + 1.0) / 2 * (n - 1.0) : ((s + 1.0) * n - 1.0) / 2;
  });
  const bool nearest = mode == "nearest";
  std::vector<Corner> corners;
  for (int tap = cubic ? -1 : 0; tap <= (cubic ? 2 : nearest ? 0 : 1); ++tap) {
    const Operand place = map(centre, [&](Expr at) {
      return nearest ? Expr::apply(ScalarOp::Round, at) : rounded_down(at) + tap;
    });
    const Operand index = map(place, size, [&](Expr at, Expr n) {
      return cast(within_axis(padding == "reflection" ? reflected(at, n, aligned) : at, n),
                  DType::I64);
    });
    const Operand weight = map({place, centre, size}, [&](std::span<const Expr> in) {
      const Expr own = nearest ? in[0].like(1) : tap_weight(in[0] - in[1], cubic, -0.75);
      const Expr kept =
          padding == "zeros" ? select(is_in_axis(in[0], in[2]), own, own.like(0)) : own;
      return select(is_nan(in[1]), in[1], kept);
    });
    corners.push_back({index, weight});
  }
  return corners;
}

Operand grid_sample(const Layer& layer) {
  Builder& builder = layer.builder();
  const Operand x = layer.input(0);
  const Operand grid = layer.input(1);
  expect_rank(grid, x.rank(), "the grid");
  refuse_if(!is_float(x.dtype()), "interpolating between integers");
  const Dims samples = part(grid.dims(), 1, grid.rank() - 1);
  const int axes = x.rank() - 2;
  const Operand points = reshape(grid, {grid.dim(0), 1, product(samples), axes});
  std::vector<Corner> corners{{builder.scalar(0, DType::I64), builder.scalar(1, grid.dtype())}};
  for (int axis = 0; axis < axes; ++axis) {
    std::vector<Corner> further;
    // The grid lists a point's coordinates from the last axis to the first.
    for (const Corner& own :
         corners_along(layer, take(points, 3, axes - 1 - axis), x.dim(axis + 2))) {
      for (const Corner& before : corners)
        further.push_back({before.index * builder.extent(x.dim(axis + 2)) + own.index,
                           before.weight * own.weight});
    }
    refuse_if(std::ssize(further) > kMostCorners, "sampling along so many axes");
    corners = std::move(further);
  }
  Operands terms;
  for (const Corner& corner : corners)
    terms.push_back(pick(flatten_from(x, 2), corner.index, 2) * cast(corner.weight, x.dtype()));
  return reshape(layer.lower_as("Sum", terms), joined(part(x.dims(), 0, 2), samples));
}

// The points of a regular grid from -1 to 1, each under its row's affine map.
Operand affine_grid(const Layer& layer) {
  Builder& builder = layer.builder();
  const Operand theta = layer.input(0);
  const Dims size = layer.extents_at(1);
  const Dims samples = part(size, 2, static_cast<int>(size.size()));
  const int axes = static_cast<int>(samples.size());
  Operands coordinates;
  for (int axis = axes - 1; axis >= 0; --axis) {
    const Operand line =
        map(cast(builder.range(0, samples[axis]), theta.dtype()),
            cast(builder.extent(samples[axis]), theta.dtype()), [&](Expr at, Expr n) {
              return layer.flag("align_corners") ? at * 2 / maximum(n - 1.0, n.like(1)) - 1.0
                                                 : (at * 2 + 1.0) / n - 1.0;
            });
    coordinates.push_back(expand(unsqueeze(line, axis_range(1, axes - axis)), samples));
  }
  coordinates.push_back(expand(builder.scalar(1, theta.dtype()), samples));
  const Operand points = reshape(stack(coordinates, -1), {product(samples), axes + 1});
  return reshape(matmul(points, move_axis(theta, -1, -2)),
                 joined(joined({theta.dim(0)}, samples), {axes}));
}

}  // namespace

std::span<const Operator> resampling_operators() {
  static const Operator kOperators[] = {
      {"AffineGrid", affine_grid, "align_corners"},
      {"GridSample", grid_sample, "align_corners mode padding_mode", "Floats"},
      {"Resize", resize,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
       "Integers only by `nearest`; along a dynamic axis, sizes or a scale such as 2 or 0.25"},
      {"Upsample", resize, "mode scales"},
  };
  return kOperators;
}

}  // namespace tael::onnx
