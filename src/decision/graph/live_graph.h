#pragma once

#include <array>
#include <deque>
#include <limits>
#include <optional>
#include <unordered_map>
#include <vector>

#include "decision/graph/edge_list.h"

namespace tael::graph {

struct EdgeKind {
  std::array<int, 2> node_types{};  // At each end.
  int values = 0;

  bool operator==(const EdgeKind&) const = default;
};

// A role is one end of one kind of edge, numbered 2 * kind + end.
struct GraphSchema {
  int node_types = 0;
  std::vector<EdgeKind> kinds;

  int roles() const { return 2 * static_cast<int>(kinds.size()); }
  int type_in(int role) const { return kinds[role / 2].node_types[role % 2]; }
  static int opposite(int role) { return role ^ 1; }

  bool operator==(const GraphSchema&) const = default;
};

using NodeKey = uint64_t;  // A digest of what the node is called.

struct Edge {
  std::array<NodeKey, 2> ends{};
  Time time = 0;
  uint64_t event = 0;  // A digest of its event's id.
  std::vector<float> values;
};

// Edges with times, between nodes that have a type and a key. A node exists while it has edges.
// What it holds depends on which edges were added, and not on their order. Threads may share the
// const members only.
class LiveGraph {
 public:
  // An edge that comes again with a time within `leeway` of its first is not added twice.
  explicit LiveGraph(GraphSchema schema, Time leeway = 0);

  const GraphSchema& schema() const { return schema_; }

  // Each is false if there was nothing to do, as for an edge that is added twice.
  bool add(int kind, const Edge& edge);
  bool remove(int kind, const Edge& edge);

  // Edges from this time or earlier have expired. It only moves forward. Their memory is freed a
  // little with each later edge, so lists may still hold them: readers must skip them.
  void expire_until(Time time) { expired_until_ = std::max(expired_until_, time); }
  Time expired_until() const { return expired_until_; }

  std::optional<NodeId> find(int type, NodeKey key) const;
  const EdgeList& edges(NodeId node, int role) const { return nodes_[node].lists[role]; }
  // Starts to load these nodes together. Read one by one, each would wait for memory three times.
  void prefetch(std::span<const NodeId> nodes) const;

  struct Usage {
    int64_t nodes = 0;
    int64_t edges = 0;
    int64_t edge_bytes = 0;
  };
  // What is held, expired or not. It visits every node.
  Usage usage() const;

 private:
  struct Node {
    std::vector<EdgeList> lists;  // By role. Empty while the node's number is free.
    NodeKey key = 0;
    int type = 0;
  };

  NodeId find_or_add(int type, NodeKey key);
  void collect_next_node();

  GraphSchema schema_;
  Time leeway_;
  std::vector<std::unordered_map<NodeKey, NodeId>> indexes_;  // By type.
  std::deque<Node> nodes_;
  std::vector<NodeId> free_;
  NodeId collected_ = 0;
  Time expired_until_ = std::numeric_limits<Time>::min();
};

}  // namespace tael::graph
