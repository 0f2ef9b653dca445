#include "backends/cuda/codegen/narrowing.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "backends/cuda/codegen/operators.h"
#include "backends/cuda/codegen/rounding.h"
#include "backends/cuda/codegen/unit_padding.h"
#include "backends/cuda/codegen/value_ranges.h"
#include "compiler/uses.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/half_operands.h"
#include "ops/integer_linear.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/recurrent.h"

namespace tael::cuda {
namespace {

constexpr int64_t kWidestHeadOnCores = 128;
constexpr int64_t kWidestUnmarkedHead = 80;
constexpr std::string_view kProductTypeAttribute = "product_type";
constexpr int64_t kLongestUnpaddedJoin = 256;

class Narrower {
 public:
  explicit Narrower(Graph& graph)
      : graph_(graph), product_types_(graph.values.size(), DType::F32), ranges_(graph) {
    const Uses uses(graph);
    for (const Node& node : graph.nodes) {
      if (node.op == kConcat.name && uses.only_reader(node.outputs[0]) != Uses::kNone)
        joins_.insert(node.outputs[0]);
    }
  }

  void add(Node node) {
    const DType read = node.inputs.empty() ? DType::F32 : product_types_[node.inputs[0]];
    if (node.op == kReshape.name) reshaped_from_[node.outputs[0]] = unreshaped(node.inputs[0]);
    if (only_moves(node)) product_types_[node.outputs[0]] = read;

    if (node.op == kUnfold.name) unfolds_.emplace(node.outputs[0], node);

    if (node.op == kLinear.name && is_half(graph_.type(node.inputs[1]).dtype)) {
      product_types_[node.outputs[0]] = graph_.type(node.inputs[1]).dtype;
      narrow_product(node, product_types_[node.outputs[0]]);
    } else if (node.op == kMatMul.name && multiplies_on_cores(node)) {
      node.set(kProductTypeAttribute, static_cast<int64_t>(latest_type_));
    } else if (node.op == kIntegerLinear.name) {
      const auto unfold = unfolds_.find(node.inputs[0]);
      round_input(graph_, node, unfold == unfolds_.end() ? nullptr : &unfold->second);
    } else if (node.op == kAttention.name && attends_on_cores(node)) {
      const DType dtype = product_types_[node.inputs[2]];
      for (ValueId& operand : std::span(node.inputs).first(3)) narrow(operand, dtype);
    } else if (node.op == kRecurrent.name && is_half(read) && recurs_on_cores(node)) {
      node.set(kProductTypeAttribute, static_cast<int64_t>(read));
    }
    graph_.nodes.push_back(std::move(node));
  }

 private:
  ValueId unreshaped(ValueId value) const {
    return reshaped_from_.contains(value) ? reshaped_from_.at(value) : value;
  }

  void narrow(ValueId& value, DType dtype) {
    const std::pair wanted{unreshaped(value), dtype};
    if (!narrowed_.contains(wanted)) narrowed_[wanted] = add_cast(graph_, wanted.first, dtype);
    value = add_reshape(graph_, narrowed_.at(wanted), graph_.type(value).dims);
  }

  void narrow_product(Node& product, DType dtype) {
    latest_type_ = dtype;
    ValueId& x = product.inputs[0];
    const int64_t depth = graph_.constant(product.inputs[1])->shape()[0];
    if (const auto unfold = unfolds_.find(x); unfold != unfolds_.end() && depth > 0) {
      const Window window = window_of(unfold->second);
      ValueId lines =
          pad_to_units(graph_, unfold->second.inputs[0], window.taps(), product.inputs[1]);
      narrow(lines, dtype);
      x = add_unfold(graph_, lines, window);
      return;
    }
    // A long join is copied anyway, so padding it costs nothing.
    if (joins_.contains(x) && depth > kLongestUnpaddedJoin)
      x = pad_to_units(graph_, x, 1, product.inputs[1]);
    narrow(x, dtype);
  }

  bool multiplies_on_cores(const Node& node) const {
    return node.find(kHalfOperandsAttribute) != nullptr && is_half(latest_type_) &&
           fills_tiles(graph_, node) && ranges_.is_moderate(node.inputs[0]) &&
           ranges_.is_moderate(node.inputs[1]);
  }

  bool attends_on_cores(const Node& node) const {
    const DType dtype = product_types_[node.inputs[2]];
    const int64_t width = attention_shape(node).head_width;
    if (!is_half(dtype) || !heads_start_on(8, graph_, node)) return false;
    // Queries and keys may have been rotated or scaled since their product.
    if (node.find(kHalfOperandsAttribute) != nullptr) return width <= kWidestHeadOnCores;
    return product_types_[node.inputs[0]] == dtype && product_types_[node.inputs[1]] == dtype &&
           width <= kWidestUnmarkedHead;
  }

  bool recurs_on_cores(const Node& node) const {
    const Tensor* weights = graph_.constant(recurrent_inputs(node).weights);
    if (weights == nullptr || !fits_float16(*weights)) return false;
    return weights->shape()[0] <= kWidestCellInOneBlock
               ? cell_of(node) == Cell::Lstm || cell_of(node) == Cell::Gru
               : cell_of(node) != Cell::Relu && node.find(kHalfOperandsAttribute) != nullptr;
  }

  Graph& graph_;
  std::vector<DType> product_types_;  // By value: the type of the product that it comes from.
  ValueRanges ranges_;
  DType latest_type_ = DType::F32;  // Of the last narrow product.
  std::map<ValueId, Node> unfolds_;
  std::set<ValueId> joins_;  // That one node alone reads.
  std::map<ValueId, ValueId> reshaped_from_;
  std::map<std::pair<ValueId, DType>, ValueId> narrowed_;
};

}  // namespace

void narrow_products(Graph& graph) {
  Narrower narrower(graph);
  for (Node& node : std::exchange(graph.nodes, {})) narrower.add(std::move(node));
}

std::optional<DType> product_type_of(const Node& node) {
  if (node.find(kProductTypeAttribute) == nullptr) return std::nullopt;
  return static_cast<DType>(node.get<int64_t>(kProductTypeAttribute));
}

bool heads_start_on(int64_t elements, const Graph& graph, const Node& attention) {
  const AttentionShape shape = attention_shape(attention);
  const auto stride = [&](int input) {
    return graph.type(attention.inputs[input]).dims.back().constant();
  };
  return std::ranges::all_of(std::array{shape.head_width, shape.query_column, shape.key_column,
                                        shape.value_column, stride(0), stride(1), stride(2)},
                             [&](int64_t offset) { return offset % elements == 0; });
}

bool is_narrowing(const Graph& graph, const Node& node) {
  return node.op == kMap.name && node.inputs.size() == 1 &&
         is_half(graph.type(node.outputs[0]).dtype);
}

}  // namespace tael::cuda
