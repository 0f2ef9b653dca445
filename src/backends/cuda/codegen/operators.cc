#include "backends/cuda/codegen/operators.h"

#include <algorithm>
#include <array>

#include "ops/epilogue.h"
#include "ops/window.h"

namespace tael::cuda {
namespace {

// The first that supports a node takes it.
constexpr std::array kOperators{
    &kMapCode,          &kReshapeCode,   &kTransposeCode,    &kSliceCode,         &kExpandCode,
    &kConcatCode,       &kRangeCode,     &kMatMulTilesCode,  &kMatMulCode,        &kUnfoldCode,
    &kPoolCode,         &kDepthwiseCode, &kCachedGatherCode, &kGatherCode,        &kPickCode,
    &kLookupCode,       &kRejectNanCode, &kUnpackTokensCode, &kArgReduceCode,     &kReduceLinesCode,
    &kReduceChainsCode, &kSoftmaxCode,   &kLayerNormCode,    &kLinearCode,        &kForestCode,
    &kForestLeavesCode, &kRecurrentCode, &kSortCode,         &kTopCode,           &kAccumulateCode,
    &kScatterCode,      &kAttentionCode, &kRoundRowsCode,    &kIntegerLinearCode,
};

// A kernel has room for about 4,000 arguments.
constexpr size_t kMostInputs = 2000;

}  // namespace

const Operator* find_operator(const Graph& graph, const Node& node) {
  const auto is_string = [&](ValueId id) { return graph.type(id).dtype == DType::String; };
  if (std::ranges::any_of(node.inputs, is_string) || std::ranges::any_of(node.outputs, is_string) ||
      node.inputs.size() > kMostInputs || (is_linear(node) && has_window(node)))
    return nullptr;
  for (const Operator* known : kOperators) {
    if (known->name == node.op &&
        (known->is_supported == nullptr || known->is_supported(graph, node)))
      return known;
  }
  return nullptr;
}

bool is_per_column(const Graph& graph, const Node& node, ValueId extra) {
  return graph.type(extra).dims != graph.type(node.outputs[0]).dims;
}

}  // namespace tael::cuda
