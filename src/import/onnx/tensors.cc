#include "import/onnx/tensors.h"

#include <algorithm>
#include <numeric>

#include "import/onnx/indexing.h"
#include "import/onnx/shortcuts.h"
#include "ops/accumulate.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reject.h"
#include "ops/strides.h"

namespace tael::onnx {

Axes axis_range(int first, int end) {
  Axes axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Axes normalize_axes(Axes axes, int rank) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(axes);
  check_model(std::ranges::adjacent_find(axes) == axes.end(), "an axis is named twice");
  return axes;
}

Dims part(const Dims& dims, int first, int end) {
  check_model(0 <= first && first <= end && end <= dims.size(), "a tensor has too few axes");
  return {dims.begin() + first, dims.begin() + end};
}

Dims joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

void expect_rank(Operand x, int rank, std::string_view what) {
  if (x.rank() != rank)
    fail(ErrorCode::InvalidModel, "{} must have {} axes, but is {}", what, rank, x.describe());
}

Operand map(const Operands& inputs, FunctionRef<Expr(std::span<const Expr>)> formula) {
  if (const std::optional<Operand> early = map_earlier(inputs, formula)) return *early;
  return inputs[0].builder().adopt(add_map(inputs[0].graph(), ids_of(inputs), formula));
}

Operand map(Operand x, FunctionRef<Expr(Expr)> formula) {
  return map(Operands{x}, [&](std::span<const Expr> in) { return formula(in[0]); });
}

Operand map(Operand a, Operand b, FunctionRef<Expr(Expr, Expr)> formula) {
  return map({a, b}, [&](std::span<const Expr> in) { return formula(in[0], in[1]); });
}

Operand operator+(Operand a, Operand b) {
  return map(a, b, [](Expr x, Expr y) { return x + y; });
}
Operand operator-(Operand a, Operand b) {
  return map(a, b, [](Expr x, Expr y) { return x - y; });
}
Operand operator*(Operand a, Operand b) {
  return map(a, b, [](Expr x, Expr y) { return x * y; });
}
Operand operator/(Operand a, Operand b) {
  return map(a, b, [](Expr x, Expr y) { return x / y; });
}

Operand choose(Operand condition, Operand if_true, Operand if_false) {
  if (if_true.dtype() != DType::String) {
    return map({condition, if_true, if_false},
               [](std::span<const Expr> in) { return select(in[0], in[1], in[2]); });
  }
  // Formulas take no strings, so the two lie side by side and one is picked.
  Graph& graph = condition.graph();
  const Dims dims =
      broadcast(graph, condition.dims(), broadcast(graph, if_true.dims(), if_false.dims()));
  const Operand both = stack({expand(if_false, dims), expand(if_true, dims)}, -1);
  return squeeze(pick(both, unsqueeze(cast(condition, DType::I64), {-1}), both.rank() - 1), {-1});
}

Operand reject_nan(Operand x, std::string reason) {
  return x.builder().adopt(add_reject_nan(x.graph(), x.id(), std::move(reason)));
}

Operand scaled(Operand x, double factor) {
  return factor == 1 ? x : map(x, [&](Expr value) { return value * factor; });
}

Operand cast(Operand x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.dtype() == DType::String || dtype == DType::String)
    fail(ErrorCode::Unsupported, "casts to and from strings are not supported");
  const auto& levels = x.builder().meanings().levels;
  if (const auto found = levels.find(x.id()); found != levels.end() && dtype == DType::F32)
    return {x.builder(), found->second};
  return map(x, [&](Expr value) { return cast(value, dtype); });
}

Operand widen(Operand x) { return is_half(x.dtype()) ? cast(x, DType::F32) : x; }

Operand reshape(Operand x, const Dims& dims) {
  if (const std::optional<Node> earlier = x.made_by(kReshape); earlier && x.dims() != dims)
    x = Operand(x.builder(), earlier->inputs[0]);
  if (x.dims() == dims) return x;
  if (const std::optional<Operand> early = reshape_earlier(x, dims)) return *early;
  return x.builder().adopt(add_reshape(x.graph(), x.id(), dims));
}

Operand squeeze(Operand x, const Axes& axes) {
  Dims dims = x.dims();
  const Axes sorted = normalize_axes(axes, x.rank());
  for (auto axis = sorted.rbegin(); axis != sorted.rend(); ++axis) {
    unify(x.graph(), dims[*axis], 1);
    dims.erase(dims.begin() + *axis);
  }
  return reshape(x, dims);
}

Operand unsqueeze(Operand x, const Axes& axes) {
  Dims dims = x.dims();
  for (const int64_t axis : normalize_axes(axes, static_cast<int>(dims.size() + axes.size())))
    dims.insert(dims.begin() + axis, 1);
  return reshape(x, dims);
}

Operand flatten_from(Operand x, int first) {
  return reshape(x, joined(part(x.dims(), 0, first), {product(part(x.dims(), first, x.rank()))}));
}

Operand transpose(Operand x, const Axes& order) {
  Axes sorted = order;
  std::ranges::sort(sorted);
  check_model(sorted == axis_range(0, x.rank()), "the order of axes does not fit {}", x.describe());

  Dims dims;
  Axes long_axes;
  for (const int64_t axis : order) {
    dims.push_back(x.dim(axis));
    if (dims.back() != 1) long_axes.push_back(axis);
  }
  if (std::ranges::is_sorted(long_axes)) return reshape(x, dims);
  if (const std::optional<Node> earlier = x.made_by(kTranspose)) {
    Axes both;
    for (const int64_t axis : order) both.push_back(earlier->get<Axes>("order")[axis]);
    return transpose(Operand(x.builder(), earlier->inputs[0]), both);
  }
  return x.builder().adopt(add_transpose(x.graph(), x.id(), order));
}

Operand move_axis(Operand x, int64_t from, int64_t to) {
  Axes order = axis_range(0, x.rank());
  from = normalize_axis(from, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalize_axis(to, x.rank()), from);
  return transpose(x, order);
}

Operand slice(Operand x, int64_t axis, const Dim& start, const Dim& count, int64_t step) {
  if (start == 0 && step == 1 && count == x.dim(axis)) return x;
  const int along = normalize_axis(axis, x.rank());
  if (const std::optional<Operand> early = slice_earlier(x, along, start, count, step))
    return *early;
  return x.builder().adopt(add_slice(x.graph(), x.id(), along, start, count, step));
}

Operand take(Operand x, int64_t axis, const Dim& index) {
  return squeeze(slice(x, axis, index, 1), {axis});
}

Operand expand(Operand x, const Dims& dims) {
  const int added = static_cast<int>(dims.size()) - x.rank();
  if (added >= 0 && joined(Dims(added, 1), x.dims()) == dims) return reshape(x, dims);
  if (const std::optional<Node> earlier = x.made_by(kExpand); earlier && added >= 0) {
    const Dims both = broadcast(x.graph(), dims, x.dims());
    if (both == dims) x = Operand(x.builder(), earlier->inputs[0]);
  }
  return x.builder().adopt(add_expand(x.graph(), x.id(), dims));
}

Operand concat(const Operands& parts, int64_t axis) {
  const Operand first = parts[0];
  Operands kept;
  for (const Operand& piece : parts) {
    // PyTorch lets an empty vector join tensors of any rank.
    if (piece.dims() != Dims{0} && piece.dim(axis) != 0) kept.push_back(piece);
  }
  if (kept.size() <= 1) return kept.empty() ? first : kept[0];
  return first.builder().adopt(
      add_concat(first.graph(), ids_of(kept), normalize_axis(axis, kept[0].rank())));
}

Operand unexpanded(Operand x) {
  const std::optional<Node> node = x.made_by(kExpand);
  if (!node) return x;
  const Operand source(x.builder(), node->inputs[0]);
  return unsqueeze(source, axis_range(0, x.rank() - source.rank()));
}

Operand stack(Operands parts, int64_t axis) {
  for (Operand& piece : parts) piece = unsqueeze(piece, {axis});
  return concat(parts, axis);
}

Operands cut_into(Operand x, int64_t axis, const Dims& sizes) {
  Operands pieces;
  Dim start;
  for (const Dim& size : sizes) {
    pieces.push_back(slice(x, axis, start, size));
    start = start + size;
  }
  unify(x.graph(), start, x.dim(axis));
  return pieces;
}

Operand pad(Operand x, int64_t axis, const Dim& before, const Dim& after, Operand value) {
  const auto margin = [&](const Dim& extent) {
    Dims dims = x.dims();
    dims[normalize_axis(axis, x.rank())] = extent;
    return expand(value, dims);
  };
  return concat({margin(before), x, margin(after)}, axis);
}

Operand positions(Operand x, int64_t axis) {
  Dims dims(x.rank() - normalize_axis(axis, x.rank()), 1);
  dims[0] = x.dim(axis);
  return reshape(x.builder().range(0, dims[0]), dims);
}

Operand link(Operand margin, Operand result) {
  result.builder().meanings().margins[result.id()] = margin.id();
  return result;
}

Operand to_channels_last(Operand x) { return move_axis(x, 1, -1); }
Operand to_channels_first(Operand x) { return move_axis(x, -1, 1); }

Operand matmul(Operand a, Operand b) {
  return a.builder().adopt(add_matmul(a.graph(), a.id(), b.id()));
}

Operand softmax(Operand x, int64_t axis) {
  const Operand lines = move_axis(x, axis, -1);
  return move_axis(x.builder().adopt(add_softmax(x.graph(), lines.id())), -1, axis);
}

Operand reduce(Operand x, Reduction reduction, const Axes& axes) {
  const Axes sorted = normalize_axes(axes, x.rank());
  for (auto axis = sorted.rbegin(); axis != sorted.rend(); ++axis) {
    if (x.dim(*axis) != 1)
      x = x.builder().adopt(add_reduce(x.graph(), x.id(), reduction, static_cast<int>(*axis)));
  }
  return x;
}

Operand accumulate(Operand x, Reduction reduction, int64_t axis) {
  return x.builder().adopt(
      add_accumulate(x.graph(), x.id(), reduction, normalize_axis(axis, x.rank())));
}

Operand arg_reduce(Operand x, Reduction reduction, int64_t axis, bool last) {
  return x.builder().adopt(
      add_arg_reduce(x.graph(), x.id(), reduction, normalize_axis(axis, x.rank()), last));
}

}  // namespace tael::onnx
