#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/onnx/model.h"
#include "import/onnx/tensors.h"

namespace tael::onnx {

// The graph or function that a node is in.
class Surroundings {
 public:
  virtual std::optional<Operand> find(const std::string& name) const = 0;
  // Lowers a graph that is nested here, and returns its outputs.
  virtual Operands lower_nested(const GraphDef& graph, const Operands& inputs) const = 0;

 protected:
  ~Surroundings() = default;
};

// One node of the model file, as its lowering sees it. Whatever is absent without a fallback, or of
// the wrong type, throws.
class Layer {
 public:
  Layer(Builder& builder, const Surroundings& surroundings, const NodeDef& node, int64_t opset,
        std::vector<std::optional<Operand>> inputs, std::vector<const AttributeDef*> attributes)
      : builder_(builder),
        surroundings_(surroundings),
        node_(node),
        opset_(opset),
        inputs_(std::move(inputs)),
        attributes_(std::move(attributes)) {}

  Builder& builder() const { return builder_; }
  Graph& graph() const { return builder_.graph(); }
  const NodeDef& node() const { return node_; }
  // Of the node's own domain.
  int64_t opset() const { return opset_; }
  bool wants_output(size_t index) const;

  Operand input(size_t index) const;
  std::optional<Operand> optional_input(size_t index) const;
  // At least one.
  Operands inputs() const;
  // The three above refuse what is not a tensor. This also gives a stand-in.
  Operand any_input(size_t index) const;

  // This layer, as if these inputs were others or were left out.
  Layer with_inputs(const std::map<size_t, std::optional<Operand>>& changed) const;
  // `x` plus an input, if that is there.
  Operand plus_input(Operand x, size_t index) const;

  // The elements of an input that must be known at import.
  Dims extents_at(size_t index) const;
  std::vector<int64_t> integers_at(size_t index) const;
  double number_at(size_t index) const;

  // A list that older opsets give as an attribute and newer ones as an input.
  std::optional<std::vector<int64_t>> list(std::string_view attribute, size_t index) const;

  bool has(std::string_view name) const { return find(name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const;
  double number(std::string_view name, std::optional<double> fallback = {}) const;
  std::string text(std::string_view name, std::optional<std::string> fallback = {}) const;
  Tensor tensor(std::string_view name) const;
  // An attribute of any type but a graph, as a scalar, a vector or the tensor that it is.
  Operand as_constant(std::string_view name) const;
  const GraphDef& subgraph(std::string_view name) const;
  // Lowers that graph on these inputs, and returns its outputs.
  Operands inline_graph(std::string_view name, const Operands& inputs) const;
  std::optional<Operand> find_in_scope(const std::string& name) const {
    return surroundings_.find(name);
  }

  // The first output of one of ONNX's own operators, for a layer that is defined in its terms. That
  // operator reads the `attributes`, or this layer's own if none are given.
  Operand lower_as(std::string_view type, const Operands& inputs,
                   std::optional<std::vector<AttributeDef>> attributes = {}) const;

  // Empty if absent. `numbers` and `integers` also read a tensor.
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<double> numbers(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;

 private:
  const AttributeDef* find(std::string_view name) const;
  template <class T>
  T get(std::string_view name, std::optional<T> fallback) const;
  template <class T>
  bool holds(std::string_view name) const;
  Tensor constant_at(size_t index) const;

  Builder& builder_;
  const Surroundings& surroundings_;
  const NodeDef& node_;
  int64_t opset_;
  std::vector<std::optional<Operand>> inputs_;
  std::vector<const AttributeDef*> attributes_;
};

// Throws Unsupported as "<what> is not supported" if `present`.
void refuse_if(bool present, std::string_view what);

}  // namespace tael::onnx
