#include "decision/graph/live_graph.h"

#include <algorithm>

#include "base/hash.h"

namespace tael::graph {
namespace {

// An edge makes at most two nodes, so the sweep always gains on them.
constexpr int kSweptForEachEdge = 4;

}  // namespace

LiveGraph::LiveGraph(GraphSchema schema)
    : schema_(std::move(schema)), indexes_(schema_.node_types) {}

void LiveGraph::add(int kind, std::array<std::string_view, 2> keys, Time time,
                    std::span<const float> values) {
  if (time <= expired_until_) return;
  const std::array ends{find_or_add(schema_.type_in(2 * kind), keys[0]),
                        find_or_add(schema_.type_in(2 * kind + 1), keys[1])};
  for (const int end : {0, 1}) {
    EdgeList& list = nodes_[ends[end]].lists[2 * kind + end];
    list.drop_until(expired_until_);
    list.insert(time, ends[1 - end], values);
  }
  for (int i = 0; i < kSweptForEachEdge; ++i) sweep_next_node();
}

void LiveGraph::erase(int type, std::string_view key) {
  const std::optional<NodeId> node = find(type, key);
  if (!node) return;
  for (int role = 0; role < schema_.roles(); ++role) {
    EdgeList& list = nodes_[*node].lists[role];
    list.drop_until(expired_until_);  // The far end of an expired edge may be another node by now.
    std::vector<NodeId> neighbours;
    for (int64_t edge = 0; edge < list.size(); ++edge) neighbours.push_back(list.other_end(edge));
    std::ranges::sort(neighbours);
    neighbours.erase(std::unique(neighbours.begin(), neighbours.end()), neighbours.end());
    for (const NodeId neighbour : neighbours)
      nodes_[neighbour].lists[GraphSchema::opposite(role)].drop_edges_to(*node);
  }
  release(*node);
}

std::optional<NodeId> LiveGraph::find(int type, std::string_view key) const {
  const auto found = indexes_[type].find(key);
  return found == indexes_[type].end() ? std::nullopt : std::optional(found->second);
}

LiveGraph::Usage LiveGraph::usage() const {
  Usage usage{.nodes = std::ssize(nodes_) - std::ssize(free_)};
  int64_t ends = 0;
  for (const Node& node : nodes_) {
    for (const EdgeList& list : node.lists) {
      ends += list.size();
      usage.edge_bytes += list.bytes();
    }
  }
  usage.edges = ends / 2;
  return usage;
}

NodeId LiveGraph::find_or_add(int type, std::string_view key) {
  if (const std::optional<NodeId> known = find(type, key)) return *known;
  if (free_.empty()) {
    free_.push_back(static_cast<NodeId>(nodes_.size()));
    nodes_.emplace_back();
  }
  const NodeId id = free_.back();
  free_.pop_back();
  Node& node = nodes_[id];
  node = {.key_hash = checksum(key),
          .key = &indexes_[type].emplace(key, id).first->first,
          .type = type};
  node.lists.reserve(schema_.roles());
  for (int role = 0; role < schema_.roles(); ++role)
    node.lists.emplace_back(schema_.kinds[role / 2].values);
  return id;
}

void LiveGraph::release(NodeId node) {
  Index& index = indexes_[nodes_[node].type];
  index.erase(index.find(*nodes_[node].key));
  nodes_[node] = {};
  free_.push_back(node);
}

// Both ends of an edge expire together, so no live edge leads to a node that is released.
void LiveGraph::sweep_next_node() {
  swept_ = (swept_ + 1) % nodes_.size();
  std::vector<EdgeList>& lists = nodes_[swept_].lists;
  for (EdgeList& list : lists) list.drop_until(expired_until_);
  const auto is_empty = [](const EdgeList& list) { return list.size() == 0; };
  if (!lists.empty() && std::ranges::all_of(lists, is_empty)) release(swept_);
}

}  // namespace tael::graph
