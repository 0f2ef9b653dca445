#include "import/onnx/shortcuts.h"

#include <algorithm>

#include "import/onnx/extents.h"
#include "ops/movement.h"
#include "ops/strides.h"

namespace tael::onnx {
namespace {

Operand input_of(Operand result, const Node& node, size_t index = 0) {
  return {result.builder(), node.inputs[index]};
}

// The reshape touches only trailing axes that the transpose leaves in place.
std::optional<Operand> reshape_tail(Operand x, Operand source, Axes order, const Dims& dims) {
  while (!order.empty() && order.back() == std::ssize(order) - 1) order.pop_back();
  const int moved = static_cast<int>(order.size());
  const int rank = static_cast<int>(dims.size());
  if (rank < moved || part(dims, 0, moved) != part(x.dims(), 0, moved)) return std::nullopt;
  for (int axis = moved; axis < rank; ++axis) order.push_back(axis);
  return transpose(reshape(source, joined(part(source.dims(), 0, moved), part(dims, moved, rank))),
                   order);
}

// The same, for leading axes.
std::optional<Operand> reshape_head(Operand x, Operand source, const Axes& order,
                                    const Dims& dims) {
  int kept = 0;
  while (kept < x.rank() && order[kept] == kept) ++kept;
  const int head = static_cast<int>(dims.size()) - (x.rank() - kept);
  if (head < 0 || part(dims, head, dims.size()) != part(x.dims(), kept, x.rank()))
    return std::nullopt;
  Axes new_order = axis_range(0, head);
  for (int axis = kept; axis < x.rank(); ++axis) new_order.push_back(order[axis] - kept + head);
  const Dims reshaped = joined(part(dims, 0, head), part(source.dims(), kept, x.rank()));
  return transpose(reshape(source, reshaped), new_order);
}

// The reshape only adds and drops axes of extent 1.
Operand reshape_ones(Operand source, Axes order, const Dims& dims) {
  std::erase_if(order, [&](int64_t axis) { return source.dim(axis) == 1; });
  Axes sorted = order;
  std::ranges::sort(sorted);
  Axes slots = axis_range(0, static_cast<int>(dims.size()));
  Axes new_order = slots;
  std::erase_if(slots, [&](int64_t axis) { return dims[axis] == 1; });

  Dims new_source = dims;
  for (size_t i = 0; i < slots.size(); ++i) {
    new_source[slots[i]] = source.dim(sorted[i]);
    new_order[slots[i]] = slots[std::ranges::find(sorted, order[i]) - sorted.begin()];
  }
  return transpose(reshape(source, new_source), new_order);
}

// A reshape of the expanded `source` that only adds and drops axes of extent 1.
Operand expand_ones(Operand x, Operand source, const Dims& dims) {
  const Dims aligned = joined(Dims(x.rank() - source.rank(), 1), source.dims());
  Dims new_source = dims;
  int axis = 0;
  for (Dim& extent : new_source) {
    if (extent == 1) continue;
    while (x.dim(axis) == 1) ++axis;
    extent = aligned[axis++];
  }
  return expand(reshape(source, new_source), dims);
}

bool is_within(const Graph& graph, const Dim& start, const Dim& count, const Dim& extent) {
  return surely_non_negative(graph, start) && surely_non_negative(graph, count) &&
         surely_non_negative(graph, extent - start - count);
}

}  // namespace

std::optional<Operand> reshape_earlier(Operand x, const Dims& dims) {
  if (const std::optional<Node> node = x.made_by(kTranspose)) {
    const Axes& order = node->get<Axes>("order");
    if (without_ones(dims) == without_ones(x.dims()))
      return reshape_ones(input_of(x, *node), order, dims);
    const std::optional<Operand> result = reshape_tail(x, input_of(x, *node), order, dims);
    return result ? result : reshape_head(x, input_of(x, *node), order, dims);
  }
  if (const std::optional<Node> node = x.made_by(kExpand)) {
    const Operand source = input_of(x, *node);
    if (product(source.dims()) == 1 && product(dims) == product(x.dims()))
      return expand(reshape(source, {}), dims);
    if (without_ones(dims) == without_ones(x.dims())) return expand_ones(x, source, dims);
  }
  return std::nullopt;
}

std::optional<Operand> slice_earlier(Operand x, int axis, const Dim& start, const Dim& count,
                                     int64_t step) {
  if (step != 1 || !is_within(x.graph(), start, count, x.dim(axis))) return std::nullopt;
  if (const std::optional<Node> node = x.made_by(kExpand)) {
    const Operand source = input_of(x, *node);
    const int from_end = axis - x.rank();
    const bool repeats = -from_end > source.rank() || source.dim(from_end) == 1;
    Dims dims = x.dims();
    dims[axis] = count;
    return expand(repeats ? source : slice(source, from_end, start, count), dims);
  }
  if (const std::optional<Node> node = x.made_by(kConcat);
      node && node->get<int64_t>("axis") == axis) {
    Dim offset;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Operand piece = input_of(x, *node, i);
      if (offset == start && piece.dim(axis) == count) return piece;
      offset = offset + piece.dim(axis);
    }
  }
  return std::nullopt;
}

std::optional<Operand> map_earlier(const Operands& inputs,
                                   FunctionRef<Expr(std::span<const Expr>)> formula) {
  if (std::ranges::none_of(inputs, [](Operand x) { return x.made_by(kExpand).has_value(); }))
    return std::nullopt;
  // A Map broadcasts by itself, so an attention mask, say, need never be spelt out for each query.
  Operands sources;
  Dims dims;
  for (const Operand& input : inputs) {
    const std::optional<Node> node = input.made_by(kExpand);
    sources.push_back(node ? input_of(input, *node) : input);
    dims = broadcast(input.graph(), dims, input.dims());
  }
  return expand(map(sources, formula), dims);
}

}  // namespace tael::onnx
