#pragma once

#include <vector>

#include "ir/graph.h"

namespace tael::cuda {

// Whether the node's output has only elements of its first input.
bool only_moves(const Node& node);

bool fits_float16(const Tensor& constant);

// Tells which values a MatMul may round to float16. A value is *moderate* if it comes from a narrow
// layer or table, a softmax or a norm, and has not been much enlarged since. It is then no raw
// amount, which float16 could not hold.
class ValueRanges {
 public:
  // The graph must outlive this. Values that it gets later are not moderate.
  explicit ValueRanges(const Graph& graph);

  bool is_moderate(ValueId value) const;

 private:
  bool gives_moderate(const Node& node) const;
  // For an input of a formula.
  double size_of(ValueId value) const;

  const Graph& graph_;
  std::vector<bool> is_moderate_;  // By value, but for constants.
};

}  // namespace tael::cuda
