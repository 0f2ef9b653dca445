#include "import/onnx/builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "import/onnx/extents.h"
#include "import/onnx/tensors.h"
#include "ops/fold.h"
#include "ops/map.h"
#include "ops/range.h"

namespace tael::onnx {
namespace {

constexpr int64_t kPlausibleElements = int64_t{1} << 27;
constexpr size_t kMaxValues = 1 << 20;

// Larger constants are left to the compiler's passes, which free each one once it is spent.
constexpr int64_t kMaxFoldedElements = 1 << 16;

}  // namespace

Graph& Operand::graph() const { return builder_->graph(); }
DType Operand::dtype() const { return graph().type(id_).dtype; }
int Operand::rank() const { return graph().type(id_).rank(); }
Dims Operand::dims() const { return graph().type(id_).dims; }
Dim Operand::dim(int64_t axis) const {
  return graph().type(id_).dims[normalize_axis(axis, rank())];
}
std::string Operand::describe() const { return graph().describe(graph().type(id_)); }
std::optional<Tensor> Operand::constant() const { return graph().values[id_].constant; }

std::optional<Node> Operand::made_by(const OpDef& op) const {
  const Node* node = builder_->producer(id_);
  return node && node->op == op.name ? std::optional(*node) : std::nullopt;
}

const StandIn* Operand::stand_in() const {
  const auto found = builder_->meanings().stand_ins.find(id_);
  return found == builder_->meanings().stand_ins.end() ? nullptr : &found->second;
}

std::vector<ValueId> ids_of(const Operands& operands) {
  std::vector<ValueId> ids;
  for (const Operand& operand : operands) ids.push_back(operand.id());
  return ids;
}

int normalize_axis(int64_t axis, int rank) {
  check_model(axis >= -rank && axis < rank, "a tensor of {} axes has no axis {}", rank, axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Builder::Builder(int64_t model_bytes) : max_elements_(kPlausibleElements + model_bytes) {}

Operand Builder::adopt(ValueId value) {
  if (adopted_ == graph_.nodes.size()) return {*this, value};
  check_model(graph_.values.size() < kMaxValues, "the model unfolds to over {} tensors",
              kMaxValues);
  for (const ValueId output : graph_.nodes.back().outputs) check_size(output);
  if (fold_last_node()) return {*this, value};

  const Node& node = graph_.nodes.back();
  adopted_ = graph_.nodes.size();
  for (const ValueId output : node.outputs) producers_[output] = adopted_ - 1;
  symbolic_.follow(node);
  // Such as arange(length) >= 0.
  if (const auto ramp = node.op == kMap.name ? symbolic_.ramp(value) : std::nullopt;
      ramp && ramp->offset.is_constant() && ramp->strides == Dims(ramp->strides.size())) {
    const TensorType type = graph_.type(value);
    return expand(cast(extent(ramp->offset), type.dtype), type.dims);
  }
  const std::optional<Dims> elements = symbolic_.elements(value);
  return elements && !restating_ ? restate(value, *elements) : Operand(*this, value);
}

Operands Builder::repeat(Node node, const Operands& inputs) {
  node.inputs = ids_of(inputs);
  Operands results;
  for (const ValueId output : add_node(graph_, std::move(node))) results.push_back(adopt(output));
  return results;
}

void Builder::check_size(ValueId value) const {
  const TensorType& type = graph_.type(value);

  const std::vector<int64_t> ones(graph_.symbols.size(), 1);
  double elements = 1;
  for (const Dim& dim : type.dims) elements *= std::max<double>(1, std::fabs(dim.evaluate(ones)));
  if (elements > max_elements_) {
    fail(ErrorCode::InvalidModel, "the tensor {} is absurdly large for a model of this size",
         graph_.describe(type));
  }
}

bool Builder::fold_last_node() {
  const Node& node = graph_.nodes.back();
  const std::optional<Shape> shape = fixed_shape(graph_.type(node.outputs[0]).dims);
  if (!shape || shape->elements() > kMaxFoldedElements || folded_elements_ > max_elements_ ||
      !fold_if_constant(graph_, node)) {
    return false;
  }
  folded_elements_ += shape->elements();
  graph_.nodes.pop_back();
  return true;
}

// Computes known elements afresh. The way there, such as a whole shape that one extent was taken
// from, may mention symbols that the result does not, and is left as dead code.
Operand Builder::restate(ValueId value, const Dims& elements) {
  const TensorType type = graph_.type(value);
  restating_ = true;
  const Operand result = cast(reshape(extents(elements), type.dims), type.dtype);
  restating_ = false;
  return result;
}

Operand Builder::constant(Tensor tensor, std::string name) {
  return {*this, graph_.add_constant(std::move(tensor), std::move(name))};
}

Operand Builder::numbers(const std::vector<double>& values, DType dtype) {
  return cast(constant(Tensor::of({std::ssize(values)}, values)), dtype);
}

Operand Builder::scalar(double value, DType dtype) { return reshape(numbers({value}, dtype), {}); }

Operand Builder::integers(const std::vector<int64_t>& values) {
  return constant(Tensor::of({std::ssize(values)}, values));
}

Operand Builder::strings(const std::vector<std::string>& values) {
  return constant(Tensor::of_strings({std::ssize(values)}, values));
}

Operand Builder::extents(const Dims& values) {
  if (std::ranges::all_of(values, &Dim::is_constant)) {
    std::vector<int64_t> fixed;
    for (const Dim& value : values) fixed.push_back(value.constant());
    return integers(fixed);
  }
  const bool was_restating = std::exchange(restating_, true);
  Operands parts;
  for (const Dim& value : values)
    parts.push_back(value.is_constant() ? integers({value.constant()}) : range(value, 1));
  const Operand result = concat(parts, 0);
  restating_ = was_restating;
  return result;
}

Operand Builder::extent(const Dim& value) { return reshape(extents({value}), {}); }

Operand Builder::stand_in(StandIn meaning) {
  const Operand empty = integers({});
  meanings_.stand_ins.emplace(empty.id(), std::move(meaning));
  return empty;
}

Operand Builder::range(const Dim& start, const Dim& count, int64_t step) {
  return adopt(add_range(graph_, start, count, step));
}

const Node* Builder::producer(ValueId value) const {
  const auto found = producers_.find(value);
  return found == producers_.end() ? nullptr : &graph_.nodes[found->second];
}

}  // namespace tael::onnx
