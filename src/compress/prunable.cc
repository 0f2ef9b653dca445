#include "compress/prunable.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/uses.h"
#include "ops/attention.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace tael::compress {
namespace {

constexpr int64_t kLeastPrunedChannels = 16;
constexpr const char* kOperandColumns[] = {"query_column", "key_column", "value_column"};

using KeptColumns = std::vector<bool>;

bool is_float_product(const Graph& graph, const Node& node) {
  return node.op == kLinear.name && epilogue_of(node) == nullptr &&
         graph.type(node.inputs[1]).dtype == DType::F32;
}

bool has_columns(const Graph& graph, ValueId value) {
  return graph.type(value).rank() > 0 && graph.type(value).dims.back() != 1;
}

// The computed inputs whose column i alone makes the node's column i. Empty if it mixes columns.
std::vector<ValueId> column_sources(const Graph& graph, const Node& node) {
  const Dims& dims = graph.type(node.outputs[0]).dims;
  const int64_t last = std::ssize(dims) - 1;
  if (node.op == kMap.name) {
    std::vector<ValueId> sources = node.inputs;
    std::erase_if(sources, [&](ValueId id) {
      return graph.constant(id) != nullptr || !has_columns(graph, id);
    });
    return sources;
  }
  const bool keeps_columns =
      (node.op == kReshape.name && has_columns(graph, node.inputs[0]) &&
       graph.type(node.inputs[0]).dims.back() == dims.back()) ||
      (node.op == kSlice.name && node.get<int64_t>("axis") != last) ||
      (node.op == kTranspose.name && node.get<std::vector<int64_t>>("order").back() == last);
  return keeps_columns ? node.inputs : std::vector<ValueId>{};
}

// Follows columns back to the products or the attention that made them.
struct Trace {
  const Graph& graph;
  const Uses& uses;
  std::set<int> nodes;
  std::set<int> origins;

  bool follow(ValueId value) {
    const int index = uses.producer(value);
    if (index == Uses::kNone) return false;
    if (!nodes.insert(index).second) return true;
    const Node& node = graph.nodes[index];
    if (is_float_product(graph, node) || node.op == kAttention.name) {
      origins.insert(index);
      return true;
    }
    const std::vector<ValueId> sources = column_sources(graph, node);
    return !sources.empty() && std::ranges::all_of(sources, [&](ValueId id) { return follow(id); });
  }
};

// The one product that makes an operand of attention. Adds it and all between to `nodes`.
std::optional<int> projection_of(const Graph& graph, const Uses& uses, ValueId operand,
                                 std::set<int>& nodes) {
  Trace trace{graph, uses};
  if (!trace.follow(operand) || trace.origins.size() != 1) return std::nullopt;
  nodes.merge(trace.nodes);
  const int origin = *trace.origins.begin();
  return graph.nodes[origin].op == kLinear.name ? std::optional(origin) : std::nullopt;
}

std::optional<Prunable> prunable_before(const Graph& graph, const Uses& uses, int reader) {
  Trace trace{graph, uses};
  if (!trace.follow(graph.nodes[reader].inputs[0])) return std::nullopt;
  Prunable group{.reader = reader,
                 .units = graph.constant(graph.nodes[reader].inputs[1])->shape()[0]};
  for (const int origin : trace.origins) {
    const Node& attention = graph.nodes[origin];
    if (attention.op != kAttention.name) continue;
    if (trace.origins.size() != 1) return std::nullopt;
    const AttentionShape shape = attention_shape(attention);
    const std::optional<ValueId> score_bias = attention_inputs(attention).score_bias;
    if (shape.group != 1 || (score_bias && graph.type(*score_bias).dims[1] != 1))
      return std::nullopt;
    for (int operand = 0; operand < 3; ++operand) {
      if (attention.get<int64_t>(kOperandColumns[operand]) % shape.width() != 0 ||
          !projection_of(graph, uses, attention.inputs[operand], trace.nodes))
        return std::nullopt;
    }
    group = {reader, {}, true, shape.heads, shape.head_width};
  }
  if (group.units < (group.is_heads ? 2 : kLeastPrunedChannels)) return std::nullopt;

  for (const int index : trace.nodes) {
    const ValueId value = graph.nodes[index].outputs[0];
    const auto is_outside = [&](int other) {
      return other != reader &&
             (!trace.nodes.contains(other) || graph.nodes[other].op == kLinear.name);
    };
    if (uses.is_output(value) || std::ranges::any_of(uses.readers(value), is_outside))
      return std::nullopt;
  }
  group.nodes.assign(trace.nodes.begin(), trace.nodes.end());
  return group;
}

ValueId add_kept_columns(Graph& graph, ValueId constant, const KeptColumns& kept) {
  const Tensor whole = *graph.constant(constant);
  Shape shape = whole.shape();
  shape[shape.rank() - 1] = std::ranges::count(kept, true);
  const Tensor part(whole.dtype(), shape);
  const size_t size = element_size(whole.dtype());
  std::byte* next = part.buffer().data();
  for (int64_t at = 0, count = whole.shape().elements(); at < count; ++at) {
    if (kept[at % kept.size()]) next = std::copy_n(whole.buffer().data() + at * size, size, next);
  }
  return graph.add_constant(part, graph.values[constant].name);
}

// By value: the columns that each of the group's projections keeps, if it feeds attention.
std::map<ValueId, KeptColumns> kept_of_projections(const Graph& graph, const Prunable& group,
                                                   const KeptColumns& columns) {
  std::map<ValueId, KeptColumns> kept;
  const Uses uses(graph);
  for (const int index : group.nodes) {
    const Node& attention = graph.nodes[index];
    for (int operand = 0; attention.op == kAttention.name && operand < 3; ++operand) {
      std::set<int> between;
      const ValueId projected =
          graph.nodes[*projection_of(graph, uses, attention.inputs[operand], between)].outputs[0];
      kept[projected].resize(graph.type(projected).dims.back().constant(), true);
      std::copy(columns.begin(), columns.end(),
                kept[projected].begin() + attention.get<int64_t>(kOperandColumns[operand]));
    }
  }
  return kept;
}

}  // namespace

std::vector<Prunable> find_prunables(const Graph& graph) {
  const Uses uses(graph);
  std::vector<Prunable> groups;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (!is_float_product(graph, graph.nodes[index])) continue;
    if (std::optional<Prunable> group = prunable_before(graph, uses, index))
      groups.push_back(std::move(*group));
  }
  return groups;
}

void shrink(Graph& graph, const Prunable& group, const std::vector<bool>& kept_units,
            const Tensor& weights, const Tensor& bias) {
  KeptColumns columns;
  for (const bool unit : kept_units) columns.insert(columns.end(), group.unit_width, unit);
  std::map<ValueId, KeptColumns> kept = kept_of_projections(graph, group, columns);

  for (const int index : group.nodes) {
    Node& node = graph.nodes[index];
    KeptColumns& own = kept.try_emplace(node.outputs[0], columns).first->second;
    if (node.op == kAttention.name) {
      AttentionShape shape = attention_shape(node);
      shape.heads = std::ranges::count(kept_units, true);
      node.attributes = attention_node(attention_inputs(node), shape).attributes;
      for (int operand = 0; operand < 3; ++operand) {
        const auto first = kept.at(node.inputs[operand]).begin();
        const auto column = first + node.get<int64_t>(kOperandColumns[operand]);
        node.set(kOperandColumns[operand], int64_t{std::count(first, column, true)});
      }
    } else {
      for (const ValueId input : node.inputs) {
        if (kept.contains(input)) own = kept[input];
      }
      for (ValueId& input : std::span(node.inputs).subspan(node.op == kLinear.name ? 1 : 0)) {
        if (graph.constant(input) != nullptr && has_columns(graph, input))
          input = add_kept_columns(graph, input, own);
      }
    }
    Dims& dims = graph.values[node.outputs[0]].type.dims;
    dims.back() = std::ranges::count(own, true);
    if (node.op == kReshape.name) node.set("dims", dims);
  }
  Node& reader = graph.nodes[group.reader];
  reader.inputs[1] = graph.add_constant(weights, graph.values[reader.inputs[1]].name);
  reader.inputs[2] = graph.add_constant(bias);
}

}  // namespace tael::compress
