#include "compress/layers.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.h"
#include "compiler/uses.h"
#include "ops/epilogue.h"
#include "ops/gather.h"
#include "ops/matmul.h"

namespace tael::compress {
namespace {

constexpr std::string_view kPrecisionNames[] = {"fp32", "fp16", "bf16", "int8", "int4"};

std::optional<Precision> stored_precision(DType dtype) {
  switch (dtype) {
    case DType::F32: return Precision::Fp32;
    case DType::F16: return Precision::Fp16;
    case DType::BF16: return Precision::Bf16;
    case DType::I8: return Precision::Int8;
    case DType::U8: return Precision::Int4;
    default: return std::nullopt;
  }
}

Layer product_layer(const Graph& graph, int index) {
  const Node& node = graph.nodes[index];
  const ValueId depth_holder = node.inputs[node.op == kLinear.name ? 1 : 4];
  return {.name = node.name.empty() ? "product" : node.name,
          .node = index,
          .weights = node.inputs[1],
          .rows = graph.type(depth_holder).dims[0].constant(),
          .width = graph.type(node.outputs[0]).dims.back().constant(),
          .precision = *stored_precision(graph.type(node.inputs[1]).dtype)};
}

// Empty unless the node is the first to read a matrix that nothing but look-ups of rows reads.
std::optional<Layer> table_layer(const Graph& graph, const Uses& uses, int index) {
  if (graph.nodes[index].op != kGather.name) return std::nullopt;
  const ValueId id = graph.nodes[index].inputs[0];
  const Tensor* table = graph.constant(id);
  const auto looks_up = [&](int reader) {
    const Node& node = graph.nodes[reader];
    return node.op == kGather.name && node.get<int64_t>("axis") == 0 && node.inputs[1] != id;
  };
  if (table == nullptr || table->shape().rank() != 2 || table->shape()[1] < 2 ||
      uses.readers(id)[0] != index || !std::ranges::all_of(uses.readers(id), looks_up))
    return std::nullopt;
  const std::optional<Precision> precision = stored_precision(table->dtype());
  if (!precision) return std::nullopt;
  return Layer{.name = graph.values[id].name.empty() ? "table" : graph.values[id].name,
               .is_table = true,
               .node = index,
               .weights = id,
               .rows = table->shape()[0],
               .width = table->shape()[1] * (precision == Precision::Int4 ? 2 : 1),
               .precision = *precision};
}

}  // namespace

std::string_view precision_name(Precision precision) {
  return kPrecisionNames[static_cast<int>(precision)];
}

Precision parse_precision(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == std::end(kPrecisionNames)) {
    fail(ErrorCode::InvalidArgument, "'{}' is not a precision: use fp32, fp16, bf16, int8 or int4",
         name);
  }
  return static_cast<Precision>(found - std::begin(kPrecisionNames));
}

std::vector<Layer> find_layers(const Graph& graph) {
  const Uses uses(graph);
  std::vector<Layer> layers;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (is_linear(graph.nodes[index]))
      layers.push_back(product_layer(graph, index));
    else if (std::optional<Layer> table = table_layer(graph, uses, index))
      layers.push_back(std::move(*table));
  }
  std::set<std::string> taken;
  for (Layer& layer : layers) {
    const std::string stem = layer.name;
    for (int copy = 2; !taken.insert(layer.name).second; ++copy)
      layer.name = fmt::format("{}#{}", stem, copy);
  }
  return layers;
}

std::string summarize_precisions(const Graph& graph) {
  std::map<Precision, int64_t, std::greater<>> counts;
  for (const Layer& layer : find_layers(graph)) ++counts[layer.precision];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [precision, count] : counts) {
    parts.push_back(fmt::format("{} in {}",
                                parts.empty() ? counted(count, "layer") : std::to_string(count),
                                precision_name(precision)));
  }
  return join(parts);
}

bool is_in_lower_precision(const Graph& graph) {
  return std::ranges::count(graph.facts, kPrecisionFact, &Fact::name) > 0;
}

}  // namespace tael::compress
