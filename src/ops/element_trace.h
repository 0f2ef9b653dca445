#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace tael {

// Follows what is known of each element of a graph's values, in a call of one row. What is known is
// a tag, whose meaning is the subclass's. Operators that only move elements move their tags.
class ElementTrace {
 public:
  using Tag = int64_t;
  using Tags = std::vector<Tag>;

  virtual ~ElementTrace() = default;

 protected:
  explicit ElementTrace(const Graph& graph) : graph_(graph), one_row_(graph.symbols.size(), 1) {}

  const Graph& graph() const { return graph_; }
  Shape shape_of(ValueId value) const;

  void set_tags(ValueId value, Tags tags) { tags_[value] = std::move(tags); }
  const Tags& tags_of(ValueId value);

  // Tags all that `last` is computed from, back to the values that have tags, and then `last`.
  const Tags& trace(ValueId last);
  // Tags the outputs of one node, from the tags of its inputs.
  void trace_node(const Node& node);
  // Whether the node gives elements of its inputs as they are, in places that are known at load.
  bool only_moves(const Node& node) const;

 private:
  // For the elements of a constant, or of an input that was given none.
  virtual Tags leaf_tags(ValueId value) = 0;
  virtual Tag map_tag(const Formula& formula, std::span<const Tag> inputs) = 0;
  virtual Tags other_tags(const Node& node, ValueId output) = 0;

  Tags moved_tags(const Node& node, size_t moved_inputs);
  Tags mapped_tags(const Node& node);

  const Graph& graph_;
  std::vector<int64_t> one_row_;
  std::map<ValueId, Tags> tags_;
};

}  // namespace tael
