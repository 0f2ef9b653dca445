// A version's part in live graphs: the edges that events add, and the subgraphs that requests read.

#include <algorithm>

#include "decision/engine/version.h"

namespace tael::decision {
namespace {

// It adds and reads nothing. It orders all who meet at the node, and tells when the series began.
void touch_node(int64_t series, graph::NodeKey node, Operation& operation) {
  std::string key(Packed(static_cast<int64_t>(node)));
  key += Packed(series);
  if (std::ranges::count(operation.accesses, key, &KeyAccess::key) == 0)
    operation.accesses.push_back({series, std::move(key)});
}

}  // namespace

GraphDefinition Version::graph_of(const Subgraph& subgraph) const {
  GraphDefinition definition{.schema = subgraph.shape.schema,
                             .kept_for = subgraph.shape.window + decision_->service.max_lateness};
  for (const int32_t series : subgraph.series) definition.series.push_back(series_ids_[series]);
  return definition;
}

void Version::open_graphs(Store& store, std::vector<Graphs::Lease>& leases) const {
  for (const Subgraph& subgraph : decision_->features.subgraphs)
    leases.push_back(store.graphs().open(graph_of(subgraph)));
}

void Version::add_edge(int32_t series, const Frame& event, Operation& operation) const {
  const int64_t id = series_ids_[series];
  if (std::ranges::count(operation.edges, id, &SeriesEdge::series) > 0) return;
  std::optional<graph::Edge> edge = edge_of(decision_->features.series[series], event);
  if (!edge) return;
  for (graph::NodeKey& end : edge->ends)
    touch_node(id, end = masked_node(end, mask_for(operation)), operation);
  operation.edges.push_back({id, decision_->features.series[series].span, std::move(*edge)});
}

void Version::add_graph_reads(Frame& request, Operation& operation) const {
  for (const Subgraph& subgraph : decision_->features.subgraphs) {
    request.values[subgraph.slot] = Value::unavailable();
    request.origins[subgraph.slot] = {Flaw::Skipped};
    for (const Subgraph::Seed& seed : subgraph.seeds) {
      const std::optional<graph::NodeKey> node = node_named(seed.key.evaluate(request.values));
      if (!node) continue;
      for (const int32_t series : subgraph.series)
        touch_node(series_ids_[series], masked_node(*node, mask_for(operation)), operation);
    }
  }
}

void Version::settle_subgraph(const Subgraph& subgraph, const Operation& operation, Graphs& graphs,
                              FunctionRef<Coverage(size_t access)> coverage, Frame& request) const {
  const GraphDefinition definition = graph_of(subgraph);
  const std::vector<SeriesEdge> own = operation.dated_edges();
  std::vector<graph::Seed> seeds;
  for (const auto& [key, roles] : subgraph.seeds) {
    graph::Seed& seed = seeds.emplace_back(graph::Seed{node_named(key.evaluate(request.values))});
    if (seed.key) seed.key = masked_node(*seed.key, mask_for(operation));
    for (const int role : roles) {
      const auto edge = std::ranges::find(own, definition.series[role / 2], &SeriesEdge::series);
      if (edge == own.end()) continue;
      seed = {seed.key, role, edge->edge.values};
      break;
    }
  }
  const Graphs::Sample sample =
      graphs.sample(definition, subgraph.shape, seeds, operation.time, own);

  bool is_complete = !sample.is_cut_short;
  for (const int64_t series : definition.series) {
    const size_t access = std::ranges::find(operation.accesses, series, &KeyAccess::series) -
                          operation.accesses.begin();
    if (access < operation.accesses.size())
      is_complete &= operation.time - subgraph.shape.window >= coverage(access).since;
  }
  request.values[subgraph.slot] = request.keep(Value::of_string(subgraph.as_text(sample.bytes)));
  request.origins[subgraph.slot] = {sample.is_stale ? Flaw::Stale
                                    : is_complete   ? Flaw::None
                                                    : Flaw::Incomplete};
}

void Version::settle_subgraphs(const Operation& operation, const Transaction& transaction,
                               Store& store, Frame& request) const {
  const auto coverage = [&](size_t access) { return transaction.coverage(access); };
  for (const Subgraph& subgraph : decision_->features.subgraphs)
    settle_subgraph(subgraph, operation, store.graphs(), coverage, request);
}

}  // namespace tael::decision
