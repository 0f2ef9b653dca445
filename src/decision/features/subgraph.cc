#include "decision/features/subgraph.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "decision/crypto/digest.h"
#include "decision/features/sample_text.h"

namespace tael::decision {

std::string Subgraph::as_text(std::string_view sample) const {
  return sample_as_text(definition, sample);
}

std::optional<graph::NodeKey> node_named(const Value& name) {
  if (!name.is_present()) return std::nullopt;
  std::string room;
  const std::string_view text = as_identifier(name, room);
  return sha256(text).number();
}

std::optional<graph::Edge> edge_of(const Series& series, const Frame& event) {
  const auto from = node_named(series.key[0].evaluate(event.values));
  const auto to = node_named(series.key[1].evaluate(event.values));
  if (!from || !to || !series.takes(event.values)) return std::nullopt;
  graph::Edge edge{.ends = {*from, *to}};
  for (const Expression& expression : *series.edge_values) {
    const Value value = expression.evaluate(event.values);
    edge.values.push_back(value.is_present() ? static_cast<float>(value.number()) : NAN);
    if (std::isinf(edge.values.back())) {
      fail(ErrorCode::InvalidArgument, "'{}' is {}, and an edge takes finite float32 values",
           expression.source(), value.number());
    }
  }
  return edge;
}

SubgraphExpander::SubgraphExpander(const Subgraph& subgraph)
    : subgraph_(subgraph),
      tensors_(subgraph.shape),
      prefix_(subgraph.as_text({})),
      nodes_(DType::F32, {subgraph.shape.slots(), subgraph.shape.width}),
      mask_(DType::F32, {subgraph.shape.slots()}) {}

bool SubgraphExpander::expand(std::string_view text) {
  const std::optional<std::string> sample = read_sample_text(prefix_, text);
  if (!sample) return false;
  tensors_.expand(*sample, nodes_.mutable_values<float>(), mask_.mutable_values<float>());
  return true;
}

void SubgraphExpander::expand(Frame& frame) {
  Value& value = frame.values[subgraph_.slot];
  if (value.is_unavailable()) return;
  if (!value.is_present() || !expand(value.string())) {
    value = Value::unavailable();
    frame.origins[subgraph_.slot].flaw = Flaw::Invalid;
    return;
  }
  frame.tensors[subgraph_.nodes_tensor] = nodes_;
  frame.tensors[subgraph_.mask_tensor] = mask_;
}

}  // namespace tael::decision
