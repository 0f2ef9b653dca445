#pragma once

#include <vector>

#include "ir/graph.h"

namespace tael {

// Which nodes make and read each value, by position in Graph::nodes. A snapshot: it does not follow
// later changes to the graph.
class Uses {
 public:
  static constexpr int kNone = -1;

  explicit Uses(const Graph& graph);

  // kNone for an input or a constant.
  int producer(ValueId value) const { return producers_[value]; }
  // Each node once, in order.
  const std::vector<int>& readers(ValueId value) const { return readers_[value]; }
  bool is_output(ValueId value) const { return is_output_[value]; }

  // The one node that reads the value, or kNone if there are more or it is an output.
  int only_reader(ValueId value) const {
    return readers_[value].size() == 1 && !is_output_[value] ? readers_[value][0] : kNone;
  }

 private:
  std::vector<int> producers_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_output_;
};

// Notes in `node` that it now does the work of `earlier` too.
void absorb_layers(Node& node, const Node& earlier);

}  // namespace tael
