#pragma once

#include <optional>

#include "ops/op.h"

// A transpose, a slice or a broadcast is only another way to step through its input. Kernels that
// can step so read the input where it lies, and the copy is never made.

namespace tael::cpu {

// Composes each chain of such nodes and reshapes into one view. If all its readers can take that in
// place, the node becomes an alias of the chain's source. It must be the last pass.
void read_views_in_place(Graph& graph);

// For a graph whose values are all stored: gives each such node the view of its own input that its
// kernel copies. Without one, a node runs its operator's plain definition.
void give_copies_their_views(Graph& graph);

// An operand in the numbers of one call. Its axes give its elements in order, but may be finer than
// its value's.
struct Strided {
  const std::byte* data;
  int64_t element_size;
  Shape shape;
  Shape strides;
};

// How a node reads one of its inputs, whether or not that is a view.
class OperandView {
 public:
  OperandView(const Node& node, int input);

  bool is_dense() const { return view_ == nullptr; }

  // The operand as it is broadcast to `shape`. That must be the output's for a Map, the output's
  // stack and the operand's last two axes for a MatMul, and the operand's own for the rest.
  Strided at(const OpCall& call, const Shape& shape) const;

 private:
  int input_;
  const Dims* view_;  // The offset, then each axis's extent and stride. Null for a dense operand.
};

}  // namespace tael::cpu
