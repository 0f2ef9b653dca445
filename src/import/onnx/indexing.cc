#include "import/onnx/indexing.h"

#include <algorithm>

#include "import/onnx/extents.h"
#include "import/onnx/operators.h"
#include "import/onnx/selections.h"
#include "ops/gather.h"
#include "ops/pick.h"

namespace tael::onnx {
namespace {

void require_within(Operand indices, const Ramp& ramp, const Dim& extent) {
  Graph& graph = indices.graph();
  Dim end = ramp.offset + 1;
  for (int axis = 0; axis < indices.rank(); ++axis)
    end = end + ramp.strides[axis] * (indices.dim(axis) - 1);
  if (surely_non_negative(graph, extent - end)) return;
  graph.require(extent - end,
                fmt::format("the model reads {} positions of an axis that has {}",
                            end.to_string(graph.symbols), extent.to_string(graph.symbols)));
}

// A look-up at consecutive positions, such as arange(length), is a slice. Unlike a look-up, it
// shows which row each element comes from.
std::optional<Operand> gather_as_slice(Operand table, Operand indices, int axis) {
  const std::optional<Ramp> ramp = forward_ramp(indices);
  if (!ramp || product(indices.dims()) == 0) return std::nullopt;
  Dims moving(indices.rank(), 1);
  Dim count = 1;
  for (int i = indices.rank() - 1; i >= 0; --i) {
    if (ramp->strides[i] == 0) continue;
    if (ramp->strides[i] != count) return std::nullopt;
    moving[i] = indices.dim(i);
    count = count * moving[i];
  }
  Dims dims = indices.dims();
  // In a file made for one row, arange(batch) has shrunk to an axis of 1.
  const Dim batch = Dim::symbol(kBatchSymbol);
  if (table.builder().freed_batch == 1 && dims.size() > 1 && dims[0] == 1 &&
      table.dim(axis) == batch * count) {
    dims[0] = moving[0] = batch;
    count = table.dim(axis);
  } else {
    require_within(indices, *ramp, table.dim(axis));
  }
  const Dims before = part(table.dims(), 0, axis);
  const Dims after = part(table.dims(), axis + 1, table.rank());
  const Operand run = slice(table, axis, ramp->offset, count);
  return expand(reshape(run, joined(joined(before, moving), after)),
                joined(joined(before, dims), after));
}

Operand gather_along(const Layer& layer) {
  return gather(layer.input(0), layer.input(1), layer.integer("axis", 0));
}

Operand gather_elements(const Layer& layer) {
  Operand x = layer.input(0);
  const Operand indices = layer.input(1);
  expect_rank(indices, x.rank(), "the indices");
  const int axis = normalize_axis(layer.integer("axis", 0), x.rank());
  for (int other = 0; other < x.rank(); ++other)
    if (other != axis) x = slice(x, other, 0, indices.dim(other));
  if (product(x.dims()) == x.dim(axis)) return gather(reshape(x, {x.dim(axis)}), indices, 0);
  return pick(x, indices, axis);
}

Operand gather_nd(const Layer& layer) {
  const Operand x = layer.input(0);
  const Operand indices = as_indices(layer.input(1));
  const int64_t depth = indices.dim(-1).constant();
  const int64_t declared = layer.integer("batch_dims", 0);
  check_model(
      declared >= 0 && declared < indices.rank() && depth >= 1 && depth <= x.rank() - declared,
      "the indices {} do not fit {}", indices.describe(), x.describe());
  const int end = static_cast<int>(declared + depth);
  if (const auto rows = declared == 0 ? as_selected_rows(x, indices) : std::nullopt) {
    return reshape(gather(rows->table, rows->positions, 0),
                   joined({indices.dim(0)}, part(x.dims(), end, x.rank())));
  }
  Operands coordinates;
  for (int64_t i = 0; i < depth; ++i) coordinates.push_back(take(indices, -1, i));

  int shared = static_cast<int>(declared);
  if (!std::ranges::all_of(coordinates, [](Operand at) { return forward_ramp(at).has_value(); })) {
    while (coordinates.size() > 1 && follows_axis(coordinates[0], shared, x.dim(shared))) {
      coordinates.erase(coordinates.begin());
      ++shared;
    }
  }
  const Dims leading = part(x.dims(), 0, shared);
  const Dims indexed = part(x.dims(), shared, end);
  const Dims rest = part(x.dims(), end, x.rank());
  const Operand index = linear_index(coordinates, indexed);
  if (shared == 0) return gather(reshape(x, joined({product(indexed)}, rest)), index, 0);

  const Dims each = part(index.dims(), shared, index.rank());
  const Operand picked = pick(reshape(x, joined(leading, {product(indexed), product(rest)})),
                              reshape(index, joined(leading, {product(each), 1})), shared);
  return reshape(picked, joined(joined(leading, each), rest));
}

Operand one_hot(const Layer& layer) {
  const Operand indices = cast(layer.input(0), DType::I64);
  const Operand depth = reshape(cast(layer.input(1), DType::I64), {});
  const std::optional<Dims> known = layer.builder().symbolic().elements(depth.id());
  refuse_if(!known, "a depth that depends on the data");
  const int axis = normalize_axis(layer.integer("axis", -1), indices.rank() + 1);
  const Operand classes =
      unsqueeze(layer.builder().range(0, known->front()), axis_range(1, indices.rank() + 1 - axis));
  const Operand values = layer.input(2);
  return map({unsqueeze(indices, {axis}), depth, classes, take(values, 0, 0), take(values, 0, 1)},
             [](std::span<const Expr> in) {
               const Expr index = select(in[0] < 0.0, in[0] + in[1], in[0]);
               return select(equal(index, in[2]), in[4], in[3]);
             });
}

}  // namespace

std::optional<Ramp> forward_ramp(Operand indices) {
  std::optional<Ramp> ramp = indices.builder().symbolic().ramp(indices.id());
  const auto is_forward = [&](const Dim& dim) { return surely_non_negative(indices.graph(), dim); };
  if (!ramp || !is_forward(ramp->offset) || !std::ranges::all_of(ramp->strides, is_forward))
    return std::nullopt;
  return ramp;
}

Operand as_indices(Operand x) {
  check_model(is_integer(x.dtype()), "indices must be integers, but are {}", x.describe());
  return cast(x, DType::I64);
}

Operand pick(Operand x, Operand indices, int axis) {
  Dims dims = x.dims();
  dims[axis] = indices.dim(axis);
  const Operand full = expand(as_indices(indices), dims);
  return x.builder().adopt(add_pick(x.graph(), x.id(), full.id(), axis));
}

Operand linear_index(const Operands& coordinates, const Dims& extents) {
  if (coordinates.size() == 1) return coordinates[0];
  Builder& builder = coordinates[0].builder();
  std::optional<Operand> index;
  std::optional<Operand> valid;
  for (size_t i = 0; i < coordinates.size(); ++i) {
    Operand at = coordinates[i];
    if (const std::optional<Ramp> ramp = forward_ramp(at)) {
      require_within(at, *ramp, extents[i]);
    } else {
      const Operand extent = builder.extent(extents[i]);
      at = map(at, extent, [](Expr v, Expr n) { return select(v < 0.0, v + n, v); });
      const Operand inside =
          map(at, extent, [](Expr v, Expr n) { return (v >= v.like(0)) & (v < n); });
      valid = valid ? map(*valid, inside, [](Expr a, Expr b) { return a & b; }) : inside;
    }
    index = index ? *index * builder.extent(extents[i]) + at : at;
  }
  if (!valid) return *index;
  return choose(*valid, *index, builder.extent(product(extents)));
}

bool follows_axis(Operand coordinate, int axis, const Dim& extent) {
  const std::optional<Ramp> ramp = forward_ramp(coordinate);
  if (!ramp || axis >= coordinate.rank() || coordinate.dim(axis) != extent) return false;
  Dims strides(coordinate.rank());
  strides[axis] = 1;
  return ramp->offset == 0 && ramp->strides == strides;
}

Operand gather(Operand table, Operand indices, int64_t axis) {
  const int along = normalize_axis(axis, table.rank());
  if (indices.dtype() != DType::I32) indices = as_indices(indices);
  const std::optional<Dims> known = indices.builder().symbolic().elements(indices.id());
  if (known && known->size() == 1 && surely_non_negative(table.graph(), -1 - known->front())) {
    const Operand from_front = table.builder().extents({table.dim(along) + known->front()});
    table.graph().require(table.dim(along) + known->front(), "the model indexes past an axis");
    indices = reshape(from_front, indices.dims());
  }
  if (const std::optional<Operand> run = gather_as_slice(table, indices, along)) return *run;
  if (const std::optional<Operand> plain = without_sorting(table, indices, along)) return *plain;
  return table.builder().adopt(add_gather(table.graph(), table.id(), indices.id(), along));
}

std::span<const Operator> indexing_operators() {
  static const Operator kOperators[] = {
      {"Gather", gather_along, "axis"},
      {"GatherElements", gather_elements, "axis"},
      {"GatherND", gather_nd, "batch_dims"},
      {"OneHot", one_hot, "axis"},
  };
  return kOperators;
}

}  // namespace tael::onnx
