#pragma once

#include <map>
#include <optional>
#include <vector>

#include "import/onnx/meanings.h"
#include "import/onnx/symbolic.h"
#include "ops/op.h"

namespace tael::onnx {

class Builder;

// A value of the graph under construction, so that lowerings read as arithmetic on tensors.
class Operand {
 public:
  Operand(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  Graph& graph() const;
  ValueId id() const { return id_; }

  DType dtype() const;
  int rank() const;
  Dims dims() const;
  // A negative axis counts from the end. Throws InvalidModel if there is no such axis.
  Dim dim(int64_t axis) const;
  std::string describe() const;

  std::optional<Tensor> constant() const;
  // The node that makes this value, if it is of this operator.
  std::optional<Node> made_by(const OpDef& op) const;

  // Null unless this value stands in for a T, which is no tensor.
  template <class T>
  const T* stands_for() const {
    return std::get_if<T>(stand_in());
  }
  const StandIn* stand_in() const;

 private:
  Builder* builder_;
  ValueId id_;
};

using Operands = std::vector<Operand>;

std::vector<ValueId> ids_of(const Operands& operands);

// `axis` counted from the front. Throws InvalidModel unless it is one of `rank` axes.
int normalize_axis(int64_t axis, int rank);

// A graph under construction. It folds small constants and shape arithmetic as nodes arrive, so
// that the layers after them can read the results.
class Builder {
 public:
  // A tensor that is absurdly large beside `model_bytes` of weights is refused.
  explicit Builder(int64_t model_bytes);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Graph& graph() { return graph_; }
  const SymbolicValues& symbolic() const { return symbolic_; }
  Meanings& meanings() { return meanings_; }

  // The batch size that the file fixes and that the batch symbol replaces, if any.
  std::optional<int64_t> freed_batch;
  // Whether dynamic quantisation finds a scale for each row, or one for the call.
  bool scales_each_row = true;

  // Takes in what one of ops/'s add_ functions just returned, and gives its simplest equal.
  Operand adopt(ValueId value);
  // Adds a node like this one that reads other inputs.
  Operands repeat(Node node, const Operands& inputs);

  Operand constant(Tensor tensor, std::string name = {});
  Operand numbers(const std::vector<double>& values, DType dtype);
  Operand scalar(double value, DType dtype);
  Operand integers(const std::vector<int64_t>& values);
  Operand strings(const std::vector<std::string>& values);
  // Extents as an I64 vector.
  Operand extents(const Dims& values);
  Operand extent(const Dim& value);  // As an I64 scalar.
  Operand stand_in(StandIn meaning);
  Operand range(const Dim& start, const Dim& count, int64_t step = 1);

  const Node* producer(ValueId value) const;
  void check_size(ValueId value) const;

 private:
  bool fold_last_node();
  Operand restate(ValueId value, const Dims& elements);

  Graph graph_;
  SymbolicValues symbolic_{graph_};
  Meanings meanings_;
  std::map<ValueId, size_t> producers_;
  size_t adopted_ = 0;  // The nodes before this one have been taken in.
  bool restating_ = false;
  int64_t max_elements_;
  int64_t folded_elements_ = 0;
};

}  // namespace tael::onnx
