#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "ir/graph.h"

// An operator is one OpDef, which checks a node, finds its shapes, and computes it in the plainest
// way. That plain `evaluate` defines the operator's bits, and a backend's kernels are only faster
// ways to the same ones. There are few operators, as importers lower everything onto them;
// registry.cc lists them.

namespace tael {

// One evaluation of a node. The outputs have their shapes, and do not overlap the inputs.
struct OpCall {
  std::span<const TensorView> inputs;
  std::span<const MutableTensorView> outputs;
  Symbols symbols;
  int32_t run_length;

  // Fails the one row that holds this element of this input. Write zeros for it and go on.
  FunctionRef<void(int input, int64_t element)> reject;
};

// All that the compiler knows about an operator. Engine files store its name, inputs and
// attributes, so their meaning never changes. Backends are free to run it in any way that gives the
// same bits.
struct OpDef {
  std::string_view name;

  // Checks the node, which may come from a corrupt file, so well that evaluating it is safe, and
  // returns its output types. May add requirements to the graph.
  std::vector<TensorType> (*infer)(Graph& graph, const Node& node);

  // The operator's meaning, written to be read.
  void (*evaluate)(const Node& node, const OpCall& call);

  // The axis of `output` that `axis` of `input` becomes, if each position along it is computed
  // alone and in the same way. This is how rows are proved independent; null proves nothing.
  std::optional<int> (*carry_axis)(const Graph& graph, const Node& node, int input, int axis,
                                   int output) = nullptr;

  // Why a row was rejected. Null for an operator that rejects none.
  std::string (*describe_fault)(const Graph& graph, const Node& node) = nullptr;
};

// Throws Unsupported for an unknown name.
const OpDef& find_op(std::string_view name);

// Checks the node, makes its outputs and appends it. Returns the outputs.
std::vector<ValueId> add_node(Graph& graph, Node node);

// For use in OpDef::infer. Each throws InvalidModel.
void expect_inputs(const Node& node, size_t count);
// The integer attribute "axis", which must be from 0 up to but not including `rank`.
int checked_axis(const Node& node, int rank);
// Makes a call fail unless the two extents are equal, and returns the simpler.
Dim unify(Graph& graph, const Dim& a, const Dim& b);

// A shape seen as [outer, extent, inner] around one axis.
struct AxisSplit {
  int64_t outer = 1;
  int64_t extent = 1;
  int64_t inner = 1;
};
AxisSplit split_at(const Shape& shape, int axis);

}  // namespace tael
