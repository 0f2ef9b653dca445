#include "backends/cuda/codegen/value_ranges.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ops/epilogue.h"
#include "ops/gather.h"
#include "ops/half_operands.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace tael::cuda {
namespace {

constexpr float kLargestFloat16 = 65504;
constexpr double kAnySize = std::numeric_limits<double>::infinity();
// What a moderate value is taken to be at most, where a formula works on it.
constexpr double kModerateSize = 2048;

// The most that a term can be in size, given that of the terms before it.
double size_of_term(const Formula& formula, const Formula::Term& term,
                    std::span<const double> sizes) {
  const auto size = [&](int argument) { return sizes[term.args[argument]]; };
  if (term.dtype == DType::Bool) return 1;
  switch (term.op) {
    case ScalarOp::Constant:
      return term.dtype == DType::F32
                 ? std::abs(std::bit_cast<float>(static_cast<uint32_t>(term.bits)))
                 : kAnySize;
    case ScalarOp::Sigmoid:
    case ScalarOp::Tanh:
    case ScalarOp::Erf:
    case ScalarOp::Sin:
    case ScalarOp::Cos: return 1;
    case ScalarOp::Cast:
    case ScalarOp::Negate:
    case ScalarOp::Abs:
    case ScalarOp::Relu: return size(0);
    case ScalarOp::Add:
    case ScalarOp::Subtract: return size(0) + size(1);
    case ScalarOp::Minimum:
    case ScalarOp::Maximum: return std::max(size(0), size(1));
    case ScalarOp::Select: return std::max(size(1), size(2));
    case ScalarOp::Multiply: return size(0) * size(1);
    case ScalarOp::Divide:
      return formula.terms[term.args[1]].op == ScalarOp::Constant ? size(0) / size(1) : kAnySize;
    default: return kAnySize;
  }
}

bool stays_moderate(const Formula& formula, std::span<const double> inputs) {
  std::vector<double> sizes;
  for (const Formula::Term& term : formula.terms) {
    const double size =
        term.op == ScalarOp::Input ? inputs[term.args[0]] : size_of_term(formula, term, sizes);
    sizes.push_back(std::isnan(size) ? kAnySize : size);
  }
  return sizes.back() <= kLargestFloat16;
}

}  // namespace

bool only_moves(const Node& node) {
  return node.op == kReshape.name || node.op == kSlice.name || node.op == kTranspose.name ||
         node.op == kGather.name;
}

bool fits_float16(const Tensor& constant) {
  return is_half(constant.dtype()) || (constant.dtype() == DType::F32 &&
                                       std::ranges::all_of(constant.values<float>(), [](float x) {
                                         return std::abs(x) <= kLargestFloat16;
                                       }));
}

ValueRanges::ValueRanges(const Graph& graph) : graph_(graph), is_moderate_(graph.values.size()) {
  // A large table takes time to look through, so it is only done if something will ask.
  if (std::ranges::none_of(graph.nodes, [](const Node& node) {
        return node.op == kMatMul.name && node.find(kHalfOperandsAttribute) != nullptr;
      }))
    return;
  for (const Node& node : graph.nodes) is_moderate_[node.outputs[0]] = gives_moderate(node);
}

bool ValueRanges::is_moderate(ValueId value) const {
  if (const Tensor* constant = graph_.constant(value)) return fits_float16(*constant);
  return value < std::ssize(is_moderate_) && is_moderate_[value];
}

double ValueRanges::size_of(ValueId value) const {
  const Tensor* constant = graph_.constant(value);
  if (constant == nullptr || constant->dtype() != DType::F32)
    return is_half(graph_.type(value).dtype) || is_moderate(value) ? kModerateSize : kAnySize;
  float largest = 0;
  for (const float element : constant->values<float>())
    largest = std::max(largest, std::abs(element));
  return largest;
}

// Fusion may have put any formula into a widening or an epilogue, such as a return to raw units.
bool ValueRanges::gives_moderate(const Node& node) const {
  const auto has_type_half = [&](int input) {
    return is_half(graph_.type(node.inputs[input]).dtype);
  };
  if (node.op == kMap.name && node.inputs.size() == 1 && has_type_half(0))
    return stays_moderate(node.get<Formula>("formula"), std::array{kModerateSize});
  if (node.op == kLinear.name && has_type_half(1)) {
    std::vector<double> inputs{kModerateSize};
    for (const ValueId extra : std::span(node.inputs).subspan(first_extra(node)))
      inputs.push_back(size_of(extra));
    return epilogue_of(node) == nullptr || stays_moderate(*epilogue_of(node), inputs);
  }
  if (node.op == kConcat.name)
    return std::ranges::all_of(node.inputs, [&](ValueId part) { return is_moderate(part); });
  return node.op == kSoftmax.name || node.op == kLayerNorm.name ||
         (only_moves(node) && is_moderate(node.inputs[0]));
}

}  // namespace tael::cuda
