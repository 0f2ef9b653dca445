#pragma once

#include <array>
#include <deque>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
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

// Edges with times, between nodes that have a type and a key. A node exists while it has edges.
// Threads may share the const members only.
class LiveGraph {
 public:
  explicit LiveGraph(GraphSchema schema);

  const GraphSchema& schema() const { return schema_; }

  void add(int kind, std::array<std::string_view, 2> keys, Time time,
           std::span<const float> values);

  // Edges from this time or earlier have expired. It only moves forward. Their memory is freed a
  // little with each later edge, so lists may still hold them: readers must skip them.
  void expire_until(Time time) { expired_until_ = std::max(expired_until_, time); }
  Time expired_until() const { return expired_until_; }

  // Removes a node and all its edges. It costs as much as reading its neighbours' edges.
  void erase(int type, std::string_view key);

  std::optional<NodeId> find(int type, std::string_view key) const;
  const EdgeList& edges(NodeId node, int role) const { return nodes_[node].lists[role]; }
  // Depends on the node's key alone, so it is the same after a restart.
  uint64_t key_hash(NodeId node) const { return nodes_[node].key_hash; }

  struct Usage {
    int64_t nodes = 0;
    int64_t edges = 0;
    int64_t edge_bytes = 0;
  };
  // What is held, expired or not. It visits every node.
  Usage usage() const;

 private:
  struct KeyHash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Index = std::unordered_map<std::string, NodeId, KeyHash, std::equal_to<>>;

  struct Node {
    std::vector<EdgeList> lists;  // By role. Empty while the node's number is free.
    uint64_t key_hash = 0;
    const std::string* key = nullptr;  // In its type's index.
    int type = 0;
  };

  NodeId find_or_add(int type, std::string_view key);
  void release(NodeId node);
  void sweep_next_node();

  GraphSchema schema_;
  std::vector<Index> indexes_;  // By type.
  std::deque<Node> nodes_;
  std::vector<NodeId> free_;
  NodeId swept_ = 0;
  Time expired_until_ = std::numeric_limits<Time>::min();
};

}  // namespace tael::graph
