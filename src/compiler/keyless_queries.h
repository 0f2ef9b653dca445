#pragma once

#include <optional>
#include <span>

#include "ir/graph.h"

// A keyless query that attends to all the keys of its row (see ops/attention.h) is the one thing
// that reads masked tokens. Whatever leaves padding out, or adds some, must look for such queries.

namespace tael {

// Whether the node is an Attention with a key mask, whose keyless queries attend to all keys.
bool may_attend_to_padding(const Node& node);

// Bool [rows, 1, 1]: true at least for each row in which that Attention has a keyless query. With
// `read`, a Bool [rows, queries, 1], only those queries count.
ValueId add_has_keyless(Graph& graph, const Node& attention, std::optional<ValueId> read);

// Tells from a call's inputs whether padding them could change its results in this way.
class KeylessCheck {
 public:
  explicit KeylessCheck(const Graph& graph);

  bool finds_any(std::span<const TensorView> inputs, Symbols symbols) const;

 private:
  Graph masks_;  // The part of the graph that makes them, with add_has_keyless for its outputs.
};

}  // namespace tael
