#include "import/onnx/quantization.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "import/onnx/constants.h"
#include "import/onnx/operators.h"
#include "ops/convolution.h"
#include "ops/dequantize.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael::onnx {
namespace {

constexpr int kDeepestTrace = 64;

template <class Holds>
void check_scale(Operand scale, Holds holds, std::string_view need) {
  if (!scale.constant()) return;
  for (const double value : to_doubles(*scale.constant()))
    check_model(holds(value), "its scale is {}, but must be {}: calibrate it again", value, need);
}

Operand as_parameter(Operand x) {
  x = cast(x, DType::F32);
  return product(x.dims()) == 1 ? reshape(x, {}) : x;
}

// A scale or a zero point, in a shape that broadcasts against x.
Operand spread_over(const Layer& layer, Operand parameter) {
  const Operand x = layer.input(0);
  if (parameter.rank() == 0) return parameter;
  const int64_t block = layer.integer("block_size", 0);
  // DynamicQuantizeLinear has given each row its own.
  if (block == 0 && parameter.rank() == x.rank() && x.rank() > 1) return parameter;
  const int axis = normalize_axis(layer.integer("axis", 1), x.rank());
  if (block > 0) {
    expect_rank(parameter, x.rank(), "a blocked scale");
    const Operand blocks = map(layer.builder().range(0, x.dim(axis)),
                               [&](Expr at) { return at / static_cast<double>(block); });
    return gather(parameter, blocks, axis);
  }
  expect_rank(parameter, 1, "a scale for each position of an axis");
  return unsqueeze(parameter, axis_range(1, x.rank() - axis));
}

Grid stated_grid(const Layer& layer) {
  const Grid grid = grid_at(layer, 1, 2);
  return {spread_over(layer, grid.zero), spread_over(layer, grid.scale)};
}

Operand quantize_linear(const Layer& layer) {
  const std::optional<Operand> zero = layer.optional_input(2);
  const int64_t stated = layer.integer("output_dtype", 0);
  refuse_if(layer.integer("precision", 0) > 1, "a division in other than float32");
  return quantized(cast(layer.input(0), DType::F32), stated_grid(layer),
                   zero          ? zero->dtype()
                   : stated != 0 ? to_dtype(stated)
                                 : DType::U8);
}

Operand dequantize_linear(const Layer& layer) {
  const Operand result = dequantized(layer.input(0), stated_grid(layer));
  const int64_t stated = layer.integer("output_dtype", 0);
  return stated == 0 ? result : widen(cast(result, to_dtype(stated)));
}

Operands dynamic_quantize_linear(const Layer& layer) {
  const auto [integers, grid] = quantized_dynamically(layer.input(0));
  return {integers, grid.scale, with_levels(cast(grid.zero, DType::U8), grid.zero)};
}

std::optional<int> axis_of_rows(Operand x) {
  for (int axis = 0; axis < x.rank(); ++axis)
    if (x.dim(axis) != 0 && x.dim(axis).divided_by(Dim::symbol(kBatchSymbol))) return axis;
  return std::nullopt;
}

Dim elements_past(Operand x, int axis) { return product(part(x.dims(), axis + 1, x.rank())); }

// How many positions in turn belong to one row, along an axis into which a reshape merged the
// batch. A wrong answer does no harm: the rows are then not proved independent.
Dim run_of_each_row(Operand x, int axis, int depth = 0) {
  Dim each = *x.dim(axis).divided_by(Dim::symbol(kBatchSymbol));
  const Node* node = x.builder().producer(x.id());
  if (each == 1 || node == nullptr || depth == kDeepestTrace) return each;
  for (const ValueId input : node->inputs) {
    const Operand source(x.builder(), input);
    const std::optional<int> from = axis_of_rows(source);
    if (!from) continue;
    std::optional<Dim> run = run_of_each_row(source, *from, depth + 1);
    if (node->op == kReshape.name)
      run = (*run * elements_past(source, *from)).divided_by(elements_past(x, axis));
    return run && *run != 0 && each.divided_by(*run) ? *run : each;
  }
  return each;
}

// The Min or Max of each row, in a shape that broadcasts against x.
Operand extreme_of_rows(Operand x, int axis, Reduction reduction) {
  const Dim batch = Dim::symbol(kBatchSymbol);
  const Dim run = run_of_each_row(x, axis);
  const Dim repeats = *x.dim(axis).divided_by(batch * run);
  const Operand rows =
      reshape(x, {product(part(x.dims(), 0, axis)) * repeats, batch, run * elements_past(x, axis)});
  Dims dims(x.rank(), 1);
  dims[axis] = x.dim(axis);
  return reshape(expand(reduce(rows, reduction, {0, 2}), {repeats, batch, run}), dims);
}

// Whether x is a ReLU's result.
bool is_rectified(Operand x) {
  const Node* node = x.builder().producer(x.id());
  return node != nullptr && node->op == kMap.name &&
         node->get<Formula>("formula").terms.back().op == ScalarOp::Relu;
}

// The F32 from which these integers were made, if they were.
std::optional<Operand> computed_levels(Operand x) {
  check_model(is_integer(x.dtype()), "{} does not hold quantised values", x.describe());
  Builder& builder = x.builder();
  // Nodes that only choose among their input's elements do the same to its levels.
  std::vector<Node> moves;
  ValueId source = x.id();
  while (!builder.meanings().levels.contains(source)) {
    const Node* node = builder.producer(source);
    if (node == nullptr || (node->op != kReshape.name && node->op != kPool.name &&
                            !strided_view(builder.graph(), *node)))
      return std::nullopt;
    source = moves.emplace_back(*node).inputs[0];
  }
  Operand levels(builder, builder.meanings().levels.at(source));
  for (auto move = moves.rbegin(); move != moves.rend(); ++move)
    levels = builder.repeat(*move, {levels})[0];
  with_levels(x, levels);
  return levels;
}

}  // namespace

Operand zero_at(const Layer& layer, size_t index) {
  const std::optional<Operand> zero = layer.optional_input(index);
  return zero ? as_parameter(*zero) : layer.builder().scalar(0, DType::F32);
}

Grid grid_at(const Layer& layer, size_t scale, size_t zero) {
  check_scale(layer.input(scale), [](double value) { return std::isfinite(value); }, "finite");
  return {zero_at(layer, zero), as_parameter(layer.input(scale))};
}

Operand levels_of(Operand x) { return cast(computed_levels(x).value_or(x), DType::F32); }

Operand with_levels(Operand integers, Operand levels) {
  integers.builder().meanings().levels[integers.id()] = levels.id();
  return integers;
}

Operand quantized(Operand x, const Grid& grid, DType dtype) {
  check_model(is_integer(dtype), "{} cannot hold quantised values", dtype_name(dtype));
  check_scale(grid.scale, [](double value) { return value != 0; }, "other than 0");
  const Operand levels = map({x, grid.zero, grid.scale},
                             [&](std::span<const Expr> in) { return quantize(in, dtype); });
  return with_levels(cast(reject_nan(levels, "a NaN cannot be quantised"), dtype), levels);
}

Operand dequantized(Operand x, const Grid& grid) {
  // Integers that were not computed as floats stay as they are, since their type shows their range.
  const Operand levels = computed_levels(x).value_or(x);
  return map({levels, grid.zero, grid.scale},
             [](std::span<const Expr> in) { return dequantize(in); });
}

std::pair<Operand, Grid> quantized_dynamically(Operand x) {
  Builder& builder = x.builder();
  check_model(x.dtype() == DType::F32, "it quantises float32, not {}", x.describe());
  const std::optional<int> axis = builder.scales_each_row ? axis_of_rows(x) : std::nullopt;
  if (axis && std::ranges::count(x.graph().facts, kRowScalesFact, &Fact::name) == 0) {
    x.graph().facts.push_back({std::string(kRowScalesFact),
                               "each row takes its own scale, as it does in a call of one row"});
  }
  const auto extreme = [&](Reduction reduction) {
    return axis ? extreme_of_rows(x, *axis, reduction)
                : reshape(reduce(flatten_from(x, 0), reduction, {0}), {});
  };
  // After a ReLU the range starts at 0, which saves a search and a zero point for each row.
  const Operand none = builder.scalar(0, DType::F32);
  const bool starts_at_zero = is_rectified(x);
  const Operand low =
      starts_at_zero ? none
                     : map(extreme(Reduction::Min), [](Expr v) { return minimum(v, v.like(0)); });
  const Operand scale = map(low, extreme(Reduction::Max), [](Expr least, Expr most) {
    const Expr step = (maximum(most, most.like(0)) - least) / 255;
    return select(equal(step, step.like(0)), step.like(1),
                  select(step < std::numeric_limits<double>::infinity(), step,
                         step.like(std::numeric_limits<double>::quiet_NaN())));
  });
  const Operand zero = map(low, scale, [](Expr least, Expr step) {
    return Expr::apply(ScalarOp::Round, minimum(abs(least) / step, step.like(255)));
  });
  const Grid grid{starts_at_zero ? none : zero, scale};
  return {quantized(x, grid, DType::U8), grid};
}

std::span<const Operator> quantization_operators() {
  static const Operator kOperators[] = {
      {"DequantizeLinear", dequantize_linear, "axis block_size output_dtype",
       "Integers of 8 bits or more"},
      {"DynamicQuantizeLinear", dynamic_quantize_linear, "",
       "Each row takes [its own scale](#quantised-models)"},
      {"QuantizeLinear", quantize_linear, "axis block_size output_dtype precision saturate",
       "Integers of 8 bits or more"},
  };
  return kOperators;
}

}  // namespace tael::onnx
