#include "import/onnx/symbolic.h"

#include <algorithm>
#include <numeric>

#include "import/onnx/constants.h"
#include "import/onnx/extents.h"
#include "ops/fold.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/strides.h"

namespace tael::onnx {
namespace {

constexpr int64_t kMaxElements = 64;
constexpr int64_t kMaxScannedElements = 1 << 16;

// A pattern names an element's position along each axis by a symbol that no graph has. They are
// numbered from the last axis, so broadcasting leaves a pattern as it is. Positions along axes of
// extent 1 never appear.
constexpr int kFirstPosition = 1 << 20;

Dim position(const Dims& dims, size_t axis) {
  return dims[axis] == 1 ? 0 : Dim::symbol(kFirstPosition + dims.size() - 1 - axis);
}

// The pattern of a tensor with as many axes as `positions`, read at them.
Dim at(const Dim& pattern, const Dims& positions) {
  return substitute(pattern, [&](int symbol) {
    return symbol < kFirstPosition ? Dim::symbol(symbol)
                                   : positions[positions.size() - 1 - (symbol - kFirstPosition)];
  });
}

Dims positions_of(const Dims& dims) {
  Dims positions;
  for (size_t axis = 0; axis < dims.size(); ++axis) positions.push_back(position(dims, axis));
  return positions;
}

bool holds_extents(DType dtype) {
  return dtype == DType::I64 || dtype == DType::I32 || dtype == DType::Bool;
}

// For a constant that is uniform, or evenly spaced along its one long axis.
std::optional<Dim> pattern_of(const Tensor& constant) {
  const int64_t count = constant.shape().elements();
  if (count == 0 || count > kMaxScannedElements) return std::nullopt;
  const std::vector<int64_t> values = to_integers(constant);
  if (std::ranges::any_of(values, [](int64_t v) { return v < INT32_MIN || v > INT32_MAX; }))
    return std::nullopt;
  const int64_t step = count > 1 ? values[1] - values[0] : 0;
  for (int64_t i = 0; i < count; ++i)
    if (values[i] != values[0] + i * step) return std::nullopt;
  if (step == 0) return Dim(values[0]);

  const Dims dims = to_dims(constant.shape());
  const auto line = std::ranges::find(dims, Dim(count));
  if (line == dims.end() || constant.dtype() == DType::Bool) return std::nullopt;
  return values[0] + step * position(dims, line - dims.begin());
}

}  // namespace

void SymbolicValues::follow(const Node& node) {
  const ValueId output = node.outputs[0];
  if (!holds_extents(graph_.type(output).dtype)) return;
  if (auto known = derive_elements(node)) elements_[output] = std::move(*known);
  if (auto known = derive_pattern(node)) patterns_[output] = std::move(*known);
}

std::optional<Dims> SymbolicValues::elements(ValueId value) const {
  if (const auto known = elements_.find(value); known != elements_.end()) return known->second;
  const Tensor* constant = graph_.constant(value);
  if (!constant || !holds_extents(constant->dtype()) || constant->shape().elements() > kMaxElements)
    return std::nullopt;
  const std::vector<int64_t> values = to_integers(*constant);
  return Dims(values.begin(), values.end());
}

std::optional<Ramp> SymbolicValues::ramp(ValueId value) const {
  const std::optional<Dim> known = pattern(value);
  if (!known) return std::nullopt;
  const Dims& dims = graph_.type(value).dims;
  Ramp ramp{at(*known, Dims(dims.size()))};
  Dim linear = ramp.offset;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Dims next(dims.size());
    next[axis] = 1;
    ramp.strides.push_back(at(*known, next) - ramp.offset);
    linear = linear + ramp.strides.back() * position(dims, axis);
  }
  return linear == *known ? std::optional(ramp) : std::nullopt;
}

std::optional<Dim> SymbolicValues::pattern(ValueId value) const {
  if (const auto known = patterns_.find(value); known != patterns_.end()) return known->second;
  if (const auto known = elements(value); known && known->size() == 1) return known->front();
  const Tensor* constant = graph_.constant(value);
  return constant && holds_extents(constant->dtype()) ? pattern_of(*constant) : std::nullopt;
}

std::optional<Dims> SymbolicValues::derive_elements(const Node& node) const {
  const std::optional<Shape> shape = fixed_shape(graph_.type(node.outputs[0]).dims);
  if (!shape || shape->elements() > kMaxElements) return std::nullopt;

  if (node.op == kRange.name) {
    Dims result;
    for (int64_t i = 0; i < shape->elements(); ++i)
      result.push_back(node.get<Dims>("range")[0] + Dim(i) * node.get<int64_t>("step"));
    return result;
  }
  if (node.op == kReduce.name && shape->elements() == 1) {
    const std::optional<Dims> parts = elements(node.inputs[0]);
    if (parts && parts->size() <= Shape::kMaxRank && reduction_of(node) == Reduction::Product)
      return Dims{product(*parts)};
    return std::nullopt;
  }
  if (node.op == kMap.name) return map_elements(node, *shape);
  const bool moves = node.op == kReshape.name || node.op == kConcat.name ||
                     node.op == kGather.name || strided_view(graph_, node);
  return moves ? move_elements(node) : std::nullopt;
}

std::optional<Dims> SymbolicValues::map_elements(const Node& node, const Shape& shape) const {
  std::vector<Dims> arguments(shape.elements());
  for (const ValueId input : node.inputs) {
    const std::optional<Dims> known = elements(input);
    if (!known) return std::nullopt;
    const Shape strides = broadcast_strides(evaluate(graph_.type(input).dims, {}), shape.rank());
    for (size_t i = 0; i < arguments.size(); ++i)
      arguments[i].push_back((*known)[strided_offset(shape, strides, i)]);
  }
  Dims results;
  for (const Dims& inputs : arguments) {
    const std::optional<Dim> result = apply_formula(graph_, node.get<Formula>("formula"), inputs);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

// Runs the operator itself on the elements' serial numbers, to see where each one goes.
std::optional<Dims> SymbolicValues::move_elements(const Node& node) const {
  Graph scratch;
  Node trial{node.op, {}, node.attributes};
  Dims pool;
  for (const ValueId input : node.inputs) {
    if (node.op == kGather.name && !trial.inputs.empty()) {
      if (!graph_.constant(input)) return std::nullopt;
      trial.inputs.push_back(scratch.add_constant(*graph_.constant(input)));
      continue;
    }
    const std::optional<Dims> known = elements(input);
    if (!known) return std::nullopt;
    std::vector<int64_t> numbers(known->size());
    std::iota(numbers.begin(), numbers.end(), std::ssize(pool));
    trial.inputs.push_back(
        scratch.add_constant(Tensor::of(evaluate(graph_.type(input).dims, {}), numbers)));
    pool.insert(pool.end(), known->begin(), known->end());
  }
  const ValueId moved = add_node(scratch, trial)[0];
  if (!fold_if_constant(scratch, scratch.nodes[0])) return std::nullopt;
  Dims results;
  for (const int64_t number : scratch.constant(moved)->values<int64_t>())
    results.push_back(pool[number]);
  return results;
}

std::optional<Dim> SymbolicValues::derive_pattern(const Node& node) const {
  const Dims& dims = graph_.type(node.outputs[0]).dims;
  if (node.op == kRange.name)
    return node.get<Dims>("range")[0] + position(dims, 0) * node.get<int64_t>("step");

  Dims inputs;
  for (const ValueId input : node.inputs) {
    const std::optional<Dim> known = pattern(input);
    if (!known) return std::nullopt;
    inputs.push_back(*known);
  }
  if (node.op == kMap.name) return apply_formula(graph_, node.get<Formula>("formula"), inputs);
  if (node.op == kExpand.name) return inputs[0];
  if (node.op == kConcat.name && dims.size() == 1) {  // Each piece must go on as the first did.
    Dim start;
    for (size_t piece = 0; piece < inputs.size(); ++piece) {
      const Dims& own = graph_.type(node.inputs[piece]).dims;
      if (inputs[piece] != at(inputs[0], {start + position(own, 0)})) return std::nullopt;
      start = start + own[0];
    }
    return inputs[0];
  }

  const Dims& source = graph_.type(node.inputs[0]).dims;
  Dims positions = positions_of(dims);
  if (node.op == kSlice.name) {
    Dim& along = positions[node.get<int64_t>("axis")];
    along = node.get<Dims>("range")[0] + along * node.get<int64_t>("step");
    return at(inputs[0], positions);
  }
  Dims read(source.size());
  if (node.op == kTranspose.name) {
    const auto& order = node.get<std::vector<int64_t>>("order");
    for (size_t axis = 0; axis < order.size(); ++axis) read[order[axis]] = positions[axis];
    return at(inputs[0], read);
  }
  if (node.op == kReshape.name && without_ones(source) == without_ones(dims)) {
    std::erase(positions, Dim(0));
    for (size_t axis = 0, next = 0; axis < source.size(); ++axis)
      if (source[axis] != 1) read[axis] = positions[next++];
    return at(inputs[0], read);
  }
  return std::nullopt;
}

}  // namespace tael::onnx
