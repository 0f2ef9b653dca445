#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decision/graph/subgraph_shape.h"

namespace tael::graph {

struct Seed {
  std::optional<NodeKey> key;  // Without one, its slots stay empty.

  // The seed's end of the edge that is being decided on, which is not in the graph yet.
  std::optional<int> role;
  std::span<const float> values;
};

// Draws two hops around seeds. The result depends on the edges within the window and on
// the moment alone, and the work on the shape alone, but for the logarithm of a node's degree.
// One thread at a time. Allocates nothing once it has drawn a full subgraph.
class Sampler {
 public:
  explicit Sampler(SubgraphShape shape);

  // Replaces `sample` (see sample_format.h) with one of the edges in (moment - window, moment].
  void draw(const LiveGraph& graph, std::span<const Seed> seeds, Time moment, std::string& sample);

 private:
  // A node, and the edge that led to it.
  struct Slot {
    bool filled = false;
    int type = 0;
    std::optional<NodeId> node;  // None for a seed that the graph has not seen.
    std::optional<int> role;
    Time time = 0;
    std::span<const std::byte> values;
  };
  // The edges [first, end) of a node's list.
  struct Run {
    const EdgeList* list;
    int role;
    int64_t first;
    int64_t end;
  };

  void prefetch(const LiveGraph& graph, std::span<const Slot> slots);
  int64_t find_runs(const LiveGraph& graph, NodeId node);
  Slot slot_across(const Run& run, int64_t edge) const;
  void draw_neighbours(const LiveGraph& graph, int parent, int first_slot, int count);
  void draw_evenly(uint64_t random, int64_t edges, std::span<Slot> slots) const;
  void draw_newest(std::span<Slot> slots);
  void append_slot(const LiveGraph& graph, const Slot& slot, std::string& sample) const;

  SubgraphShape shape_;
  std::vector<Slot> slots_;
  std::vector<Run> runs_;
  std::vector<NodeId> wanted_;
  Time moment_ = 0;
};

}  // namespace tael::graph
