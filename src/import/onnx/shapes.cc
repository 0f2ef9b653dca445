#include <algorithm>
#include <cmath>
#include <numbers>

#include "import/onnx/constants.h"
#include "import/onnx/extents.h"
#include "import/onnx/operators.h"
#include "ops/map.h"
#include "ops/strides.h"

namespace tael::onnx {
namespace {

bool mentions_batch(const Dims& dims) {
  return std::ranges::any_of(dims, [](const Dim& dim) { return dim.mentions(kBatchSymbol); });
}

Operand constant(const Layer& layer) {
  for (const AttributeDef& attribute : layer.node().attributes)
    if (layer.has(attribute.name)) return layer.as_constant(attribute.name);
  fail(ErrorCode::InvalidModel, "it has no value");
}

Operand constant_of_shape(const Layer& layer) {
  const Operand value =
      layer.has("value") ? constant(layer) : layer.builder().scalar(0, DType::F32);
  return expand(reshape(value, {}), layer.extents_at(0));
}

Operand eye_like(const Layer& layer) {
  const Operand x = layer.input(0);
  expect_rank(x, 2, "the input");
  const DType dtype = layer.has("dtype") ? to_dtype(layer.integer("dtype")) : x.dtype();
  return widen(map(positions(x, 1) - positions(x, 0), layer.builder().extent(layer.integer("k", 0)),
                   [&](Expr offset, Expr k) { return cast(equal(offset, k), dtype); }));
}

// a0 - a1 cos(t) + a2 cos(2 t), as t goes once round the circle.
Operand cosine_window(const Layer& layer, double a0, double a1, double a2) {
  Builder& builder = layer.builder();
  const Dims size = layer.extents_at(0);
  check_model(size.size() == 1, "its size must be one number");
  layer.graph().require(size[0], "a window's size is negative");
  const Operand window = map(
      builder.range(0, size[0]), builder.extent(size[0] - (layer.flag("periodic", true) ? 0 : 1)),
      [&](Expr at, Expr period) {
        const Expr angle = cast(at, DType::F64) * (2 * std::numbers::pi) / cast(period, DType::F64);
        return Expr::apply(ScalarOp::Cos, angle) * -a1 +
               Expr::apply(ScalarOp::Cos, angle * 2) * a2 + a0;
      });
  return widen(cast(window, to_dtype(layer.integer("output_datatype", 1))));
}

Operand hann_window(const Layer& layer) { return cosine_window(layer, 0.5, 0.5, 0); }
Operand hamming_window(const Layer& layer) { return cosine_window(layer, 25.0 / 46, 21.0 / 46, 0); }
Operand blackman_window(const Layer& layer) { return cosine_window(layer, 0.42, 0.5, 0.08); }

Operand identity(const Layer& layer) { return layer.any_input(0); }

Operands dropout(const Layer& layer) {
  const bool training = layer.optional_input(2) && layer.number_at(2) != 0;
  refuse_if(training && (!layer.optional_input(1) || layer.number_at(1) != 0),
            "training mode (call eval() before exporting)");
  const Operand x = layer.input(0);
  if (!layer.wants_output(1)) return {x};
  return {x, expand(layer.builder().scalar(1, DType::Bool), x.dims())};
}

Operand shape_of(const Layer& layer) {
  const int64_t rank = layer.input(0).rank();
  const auto bound = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int start = bound(layer.integer("start", 0));
  const int end = std::max(start, bound(layer.integer("end", rank)));
  return layer.builder().extents(part(layer.input(0).dims(), start, end));
}

Operand size_of(const Layer& layer) {
  return layer.builder().extent(product(layer.input(0).dims()));
}

// The value of one number, if it is a whole one that is known at import. A float may be a cast of
// an extent.
std::optional<Dim> whole_number(Operand x) {
  if (const std::optional<Tensor> constant = x.constant()) {
    const double value = to_doubles(*constant)[0];
    if (is_float(x.dtype()) && (value != std::trunc(value) || std::fabs(value) > INT32_MAX))
      return std::nullopt;
    return to_integers(*constant)[0];
  }
  if (const std::optional<Node> node = x.made_by(kMap)) {
    const auto& terms = node->get<Formula>("formula").terms;
    if (is_float(x.dtype()) && terms.size() == 2 && terms[1].op == ScalarOp::Cast)
      x = Operand(x.builder(), node->inputs[0]);
  }
  const std::optional<Dims> known = x.builder().symbolic().elements(x.id());
  return known ? std::optional(known->front()) : std::nullopt;
}

Operand float_range(const Layer& layer) {
  const Operand start = layer.input(0);
  const double count = std::ceil((layer.number_at(1) - layer.number_at(0)) / layer.number_at(2));
  check_model(std::fabs(count) < INT32_MAX, "it has no end");
  const Operand steps = layer.builder().range(0, std::max(static_cast<int>(count), 0));
  return start + cast(steps, start.dtype()) * layer.input(2);
}

Operand range(const Layer& layer) {
  const DType dtype = layer.input(0).dtype();
  for (size_t index = 0; index < 3; ++index)
    check_model(product(layer.input(index).dims()) == 1, "each input must be one number");
  const std::optional<Dim> start = whole_number(layer.input(0));
  const std::optional<Dim> limit = whole_number(layer.input(1));
  const std::optional<Dim> delta = whole_number(layer.input(2));
  if (!start || !limit || !delta) return float_range(layer);

  if (!delta->is_constant()) {  // Such as the offsets of the rows of a matrix.
    Builder& builder = layer.builder();
    const std::optional<Dim> count = (*limit - *start).divided_by(*delta);
    refuse_if(!count || !surely_non_negative(layer.graph(), *count),
              "a dynamic step that does not divide the range");
    layer.graph().require(*delta - 1, "the model counts in steps of an axis that is empty");
    return cast(builder.range(0, *count) * builder.extent(*delta) + builder.extent(*start), dtype);
  }
  const int64_t step = delta->constant();
  check_model(step != 0, "its step is 0");
  const Dim size = step > 0 ? Dim(step) : 0 - Dim(step);
  const Dim span = larger(layer.graph(), step > 0 ? *limit - *start : *start - *limit, 0);
  return cast(layer.builder().range(*start, floor_div(span + size - 1, size), step), dtype);
}

// The extent that gives `known` as many elements as `source` has.
Dim remaining_extent(Dims source, const Dims& known) {
  Dim divisor = 1;
  for (const Dim& dim : known) {
    if (const auto match = std::ranges::find(source, dim); match != source.end()) {
      source.erase(match);
    } else {
      divisor = divisor * dim;
    }
  }
  check_model(divisor != 0, "the new shape has both -1 and 0");
  const std::optional<Dim> exact = product(source).divided_by(divisor);
  return exact ? *exact : floor_div(product(source), divisor);
}

// A file with a fixed batch writes it into its shapes as a number. Any choice of where it stands
// is right at that size, and the proof that rows are independent vouches for the others.
void restore_batch(Dims& dims, const Dims& source, int64_t rows) {
  if (dims.empty() || mentions_batch(dims)) return;
  // An inner batch axis stays where it is if the axes after it do, as in a recurrent layer's state.
  const auto [kept, own] =
      std::mismatch(source.rbegin(), source.rend(), dims.rbegin(), dims.rend());
  if (source.rend() - kept > 1 && own != dims.rend() && *kept == Dim::symbol(kBatchSymbol) &&
      *own == rows) {
    *own = *kept;
    return;
  }
  if (dims[0] == -1) return;
  auto axis = std::ranges::find(dims, Dim(rows));
  if (std::ranges::count(dims, Dim(-1)) > 0 && axis != dims.begin()) return;
  if (axis == dims.end()) axis = dims.begin();
  if (const std::optional<Dim> each = axis->divided_by(rows))
    *axis = *each * Dim::symbol(kBatchSymbol);
}

Operand reshape_to(const Layer& layer) {
  const Operand x = layer.input(0);
  const Axes listed = layer.integers("shape");
  Dims dims = layer.has("shape") ? Dims(listed.begin(), listed.end()) : layer.extents_at(1);
  check_model(dims.size() <= Shape::kMaxRank, "a tensor has at most {} axes", Shape::kMaxRank);
  for (size_t axis = 0; axis < dims.size(); ++axis)
    if (dims[axis] == 0 && !layer.flag("allowzero")) dims[axis] = x.dim(axis);
  if (const std::optional<int64_t> rows = layer.builder().freed_batch;
      rows && mentions_batch(x.dims()))
    restore_batch(dims, x.dims(), *rows);

  if (const auto open = std::ranges::find(dims, Dim(-1)); open != dims.end()) {
    *open = 1;
    *open = remaining_extent(x.dims(), dims);
  }
  return reshape(x, dims);
}

Operand flatten(const Layer& layer) {
  // The words of each text are in one line already.
  if (layer.any_input(0).stands_for<PendingWords>() && layer.integer("axis", 1) == 1)
    return layer.any_input(0);
  const Operand x = layer.input(0);
  const int64_t axis = layer.integer("axis", 1);
  const int split = axis == x.rank() ? x.rank() : normalize_axis(axis, x.rank());
  return reshape(x, {product(part(x.dims(), 0, split)), product(part(x.dims(), split, x.rank()))});
}

Operand squeeze_axes(const Layer& layer) {
  const Operand x = layer.input(0);
  const Axes axes = layer.list("axes", 1).value_or(Axes());
  if (!axes.empty()) return squeeze(x, axes);
  refuse_if(layer.builder().freed_batch == 1 && mentions_batch(x.dims()), "dropping the batch");
  return reshape(x, without_ones(x.dims()));
}

Operand unsqueeze_axes(const Layer& layer) {
  const std::optional<Axes> axes = layer.list("axes", 1);
  check_model(axes.has_value(), "its axes are missing");
  return unsqueeze(layer.input(0), *axes);
}

Operand expand_to(const Layer& layer) {
  const Operand x = layer.input(0);
  return expand(x, broadcast(layer.graph(), x.dims(), layer.extents_at(1)));
}

}  // namespace

std::span<const Operator> shape_operators() {
  static const Operator kOperators[] = {
      {"BlackmanWindow", blackman_window, "output_datatype periodic"},
      {"Constant", constant,
       "value value_float value_floats value_int value_ints value_string value_strings",
       "Not sparse"},
      {"ConstantOfShape", constant_of_shape, "value"},
      {"Dropout", dropout, "ratio seed", "Not in training mode"},
      {"Expand", expand_to},
      {"EyeLike", eye_like, "dtype k"},
      {"Flatten", flatten, "axis"},
      {"HammingWindow", hamming_window, "output_datatype periodic"},
      {"HannWindow", hann_window, "output_datatype periodic"},
      {"Identity", identity},
      {"Range", range, "stash_type"},
      {"Reshape", reshape_to, "allowzero shape"},
      {"Shape", shape_of, "start end"},
      {"Size", size_of},
      {"Squeeze", squeeze_axes, "axes", "With no axes given, dynamic axes stay"},
      {"Unsqueeze", unsqueeze_axes, "axes"},
  };
  return kOperators;
}

}  // namespace tael::onnx
