#include "decision/graph/live_graph.h"

#include <algorithm>

#include "base/hash.h"

namespace tael::graph {
namespace {

// An edge makes at most two nodes, so the collection always gains on them.
constexpr int kCollectedForEachEdge = 4;

EdgeOrder order_of(const Edge& edge) {
  const uint64_t content = checksum(std::as_bytes(std::span(edge.values)),
                                    checksum(std::as_bytes(std::span(edge.ends))));
  return {edge.time, static_cast<uint32_t>(content), static_cast<uint32_t>(edge.event)};
}

}  // namespace

LiveGraph::LiveGraph(GraphSchema schema, Time leeway)
    : schema_(std::move(schema)), leeway_(leeway), indexes_(schema_.node_types) {}

bool LiveGraph::add(int kind, const Edge& edge) {
  if (edge.time <= expired_until_) return false;
  const std::array ends{find_or_add(schema_.type_in(2 * kind), edge.ends[0]),
                        find_or_add(schema_.type_in(2 * kind + 1), edge.ends[1])};
  const EdgeOrder place = order_of(edge);
  if (leeway_ > 0) {
    // Both ends would have it, and the quieter is the quicker to search.
    const EdgeList& from = edges(ends[0], 2 * kind);
    const EdgeList& to = edges(ends[1], 2 * kind + 1);
    if ((from.size() < to.size() ? from : to).has_near(place, leeway_)) return false;
  }
  bool is_new = false;
  for (const int end : {0, 1}) {
    EdgeList& list = nodes_[ends[end]].lists[2 * kind + end];
    list.drop_until(expired_until_);
    is_new |= list.insert(place, ends[1 - end], edge.values);
  }
  for (int i = 0; i < kCollectedForEachEdge; ++i) collect_next_node();
  return is_new;
}

bool LiveGraph::remove(int kind, const Edge& edge) {
  const EdgeOrder place = order_of(edge);
  bool was_there = false;
  for (const int role : {2 * kind, 2 * kind + 1}) {
    if (const std::optional<NodeId> node = find(schema_.type_in(role), edge.ends[role % 2]))
      was_there |= nodes_[*node].lists[role].remove(place);
  }
  return was_there;
}

std::optional<NodeId> LiveGraph::find(int type, NodeKey key) const {
  const auto found = indexes_[type].find(key);
  return found == indexes_[type].end() ? std::nullopt : std::optional(found->second);
}

void LiveGraph::prefetch(std::span<const NodeId> nodes) const {
  for (const NodeId node : nodes) __builtin_prefetch(&nodes_[node]);
  for (const NodeId node : nodes) {
    for (const EdgeList& list : nodes_[node].lists) __builtin_prefetch(&list);
  }
  for (const NodeId node : nodes) {
    for (const EdgeList& list : nodes_[node].lists) list.prefetch();
  }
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

NodeId LiveGraph::find_or_add(int type, NodeKey key) {
  if (const std::optional<NodeId> known = find(type, key)) return *known;
  if (free_.empty()) {
    free_.push_back(static_cast<NodeId>(nodes_.size()));
    nodes_.emplace_back();
  }
  const NodeId id = free_.back();
  free_.pop_back();
  indexes_[type].emplace(key, id);
  Node& node = nodes_[id] = {.key = key, .type = type};
  node.lists.reserve(schema_.roles());
  for (int role = 0; role < schema_.roles(); ++role)
    node.lists.emplace_back(schema_.kinds[role / 2].values);
  return id;
}

// Both ends of an edge expire together, so no live edge leads to a node that is freed.
void LiveGraph::collect_next_node() {
  collected_ = (collected_ + 1) % nodes_.size();
  Node& node = nodes_[collected_];
  for (EdgeList& list : node.lists) list.drop_until(expired_until_);
  const auto has_edges = [](const EdgeList& list) { return list.size() > 0; };
  if (node.lists.empty() || std::ranges::any_of(node.lists, has_edges)) return;
  indexes_[node.type].erase(node.key);
  node = {};
  free_.push_back(collected_);
}

}  // namespace tael::graph
