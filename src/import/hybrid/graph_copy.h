#pragma once

#include <vector>

#include "ir/graph.h"

namespace tael::hybrid {

// Copies parts of one graph into another, whose first symbols must be the same.
class GraphCopy {
 public:
  GraphCopy(const Graph& from, Graph& into);

  // What a value of the original has become. A constant is copied when it is first asked for.
  ValueId operator[](ValueId original);
  void bind(ValueId original, ValueId copy) { copies_[original] = copy; }

  void copy_input(const Input& input);
  // What the node reads must have been copied or bound.
  void copy_node(Node node);

 private:
  const Graph& from_;
  Graph& into_;
  std::vector<ValueId> copies_;
};

}  // namespace tael::hybrid
