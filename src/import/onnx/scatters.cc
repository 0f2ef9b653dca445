// Operators that write into a tensor by index.

#include "import/onnx/extents.h"
#include "import/onnx/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/selections.h"

namespace tael::onnx {
namespace {

Merge merge_named(const Layer& layer) {
  const std::string name = layer.text("reduction", "none");
  if (name == "add") return Merge::Add;
  if (name == "mul") return Merge::Multiply;
  if (name == "min") return Merge::Min;
  if (name == "max") return Merge::Max;
  refuse_if(name != "none", fmt::format("the reduction '{}'", name));
  return Merge::Replace;
}

// `x` with `run` in place of as many positions from `start`.
Operand with_run(Operand x, int axis, const Dim& start, Operand run) {
  const Dim end = start + run.dim(axis);
  return concat({slice(x, axis, 0, start), run, slice(x, axis, end, x.dim(axis) - end)}, axis);
}

// The first index, if they are consecutive along the axis and alike along the others. So it is in
// x[:, 2:4] = y, which then needs no look-up.
std::optional<Dim> start_of_run(Operand indices, int axis, const Dim& count, const Dim& extent) {
  const std::optional<Ramp> ramp = indices.builder().symbolic().ramp(indices.id());
  Dims strides(indices.rank());
  strides[axis] = count == 1 ? 0 : 1;
  if (!ramp || ramp->strides != strides || count == 0) return std::nullopt;
  const Graph& graph = indices.graph();
  const bool from_end = surely_non_negative(graph, 0 - ramp->offset - count);
  const Dim start = from_end ? ramp->offset + extent : ramp->offset;
  return from_end || surely_non_negative(graph, start) ? std::optional(start) : std::nullopt;
}

// Updates may be narrower than `x` along the other axes, and then touch only its corner.
Operand scatter_corner(Operand x, Operand indices, Operand updates, int axis, Merge merge) {
  for (int other = 0; other < x.rank(); ++other) {
    const Dim extent = updates.dim(other);
    if (other == axis || extent == x.dim(other)) continue;
    return with_run(x, other, 0,
                    scatter_corner(slice(x, other, 0, extent), indices, updates, axis, merge));
  }
  return scatter(x, indices, updates, axis, merge);
}

Operand scatter_elements(const Layer& layer) {
  const Operand x = layer.input(0);
  const Operand indices = layer.input(1);
  Operand updates = layer.input(2);
  expect_rank(indices, x.rank(), "the indices");
  expect_rank(updates, x.rank(), "the updates");
  for (int axis = 0; axis < x.rank(); ++axis) updates = slice(updates, axis, 0, indices.dim(axis));
  return scatter_corner(x, indices, updates, normalize_axis(layer.integer("axis", 0), x.rank()),
                        merge_named(layer));
}

Operand scatter_nd(const Layer& layer) {
  const Operand x = layer.input(0);
  const Operand indices = as_indices(layer.input(1));
  const Operand updates = layer.input(2);
  const Merge merge = merge_named(layer);
  if (const std::optional<SelectedRows> rows = as_selected_rows(x, indices)) {
    const Operand lines = reshape(updates, {rows->positions.dim(0), rows->table.dim(1)});
    return reshape(scatter(rows->table, unsqueeze(rows->positions, {1}), lines, 0, merge),
                   x.dims());
  }
  const int64_t depth = indices.dim(-1).constant();
  check_model(depth >= 1 && depth <= x.rank(), "the indices {} do not fit {}", indices.describe(),
              x.describe());
  Operands coordinates;
  for (int64_t i = 0; i < depth; ++i) coordinates.push_back(take(indices, -1, i));
  int shared = 0;
  for (; coordinates.size() > 1 && follows_axis(coordinates[0], shared, x.dim(shared)); ++shared)
    coordinates.erase(coordinates.begin());

  const Dims leading = part(x.dims(), 0, shared);
  const Dims indexed = part(x.dims(), shared, static_cast<int>(depth));
  const Dims rest = part(x.dims(), static_cast<int>(depth), x.rank());
  const Operand index = linear_index(coordinates, indexed);
  const Dim count = product(part(index.dims(), shared, index.rank()));
  const Operand result =
      scatter(reshape(x, joined(joined(leading, {product(indexed)}), rest)),
              reshape(index, joined(joined(leading, {count}), Dims(rest.size(), 1))),
              reshape(updates, joined(joined(leading, {count}), rest)), shared, merge);
  return reshape(result, x.dims());
}

// Writes a run of steps into a cache, from a position that each row gives.
Operand scatter_steps(const Layer& layer) {
  const Operand cache = layer.input(0);
  const Operand update = layer.input(1);
  expect_rank(update, cache.rank(), "the update");
  const int axis = normalize_axis(layer.integer("axis", -2), cache.rank());
  const std::string mode = layer.text("mode", "linear");
  refuse_if(mode != "linear" && mode != "circular", fmt::format("the mode '{}'", mode));
  Operand indices = unsqueeze(positions(update, axis), axis_range(0, axis));
  if (const std::optional<Operand> first = layer.optional_input(2))
    indices = indices + unsqueeze(flatten_from(as_indices(*first), 0), axis_range(1, cache.rank()));
  if (mode == "circular") {
    indices = map(indices, layer.builder().extent(cache.dim(axis)),
                  [](Expr at, Expr size) { return Expr::apply(ScalarOp::FloorMod, at, size); });
  }
  return scatter(cache, indices, update, axis, Merge::Replace);
}

}  // namespace

Operand merged(Operand x, Operand updates, Merge merge) {
  if (merge == Merge::Replace) return updates;
  return map(x, updates, [&](Expr a, Expr b) {
    if (merge == Merge::Add) return a + b;
    if (merge == Merge::Multiply) return a * b;
    return merge == Merge::Min ? minimum(a, b) : maximum(a, b);
  });
}

Operand scatter(Operand x, Operand indices, Operand updates, int axis, Merge merge) {
  if (x.dtype() == DType::Bool && merge != Merge::Replace) {
    const Merge logical = merge == Merge::Add || merge == Merge::Max ? Merge::Max : Merge::Min;
    return cast(scatter(cast(x, DType::U8), indices, cast(updates, DType::U8), axis, logical),
                DType::Bool);
  }
  const Dim count = updates.dim(axis);
  indices = unexpanded(as_indices(indices));
  if (const std::optional<Dim> start = start_of_run(indices, axis, count, x.dim(axis)))
    return with_run(x, axis, *start, merged(slice(x, axis, *start, count), updates, merge));

  // The operator lets all the axes on either side share an index, or none of them.
  Dims dims = updates.dims();
  for (const auto& [first, end] : {std::pair(0, axis), std::pair(axis + 1, x.rank())}) {
    if (product(part(indices.dims(), first, end)) == 1)
      std::fill(dims.begin() + first, dims.begin() + end, 1);
  }
  indices = expand(indices, dims);
  return x.builder().adopt(add_scatter(x.graph(), x.id(), indices.id(), updates.id(), axis, merge));
}

std::span<const Operator> scatter_operators() {
  static const Operator kOperators[] = {
      {"Scatter", scatter_elements, "axis"},
      {"ScatterElements", scatter_elements, "axis reduction"},
      {"ScatterND", scatter_nd, "reduction"},
      {"TensorScatter", scatter_steps, "axis mode"},
  };
  return kOperators;
}

}  // namespace tael::onnx
