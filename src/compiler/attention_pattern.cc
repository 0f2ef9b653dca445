#include "compiler/attention_pattern.h"

#include <algorithm>
#include <cmath>

#include "compiler/uses.h"
#include "compiler/views.h"
#include "ops/attention.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/range.h"

namespace tael {
namespace {

constexpr int kMostScoreSteps = 6;

std::optional<SingleOperation> operation_behind(Rewriter& rewriter, ValueId value) {
  const auto node = rewriter.producer(value);
  return node ? as_single_operation(rewriter.graph(), *node) : std::nullopt;
}

// value * scale.
struct Scaled {
  ValueId value;
  double scale = 1;
};

// Looks back through multiplications and divisions by positive constants.
Scaled unscale(Rewriter& rewriter, ValueId value) {
  Scaled result{value};
  while (const auto step = operation_behind(rewriter, result.value)) {
    if (step->op != ScalarOp::Multiply && step->op != ScalarOp::Divide) break;
    const size_t side = step->op == ScalarOp::Multiply && step->operands[0].scalar ? 1 : 0;
    const auto& [operand, factor] =
        std::pair(step->operands[side].value, step->operands[1 - side].scalar);
    if (!operand || !factor || !std::isfinite(*factor) || *factor <= 0) break;
    if (rewriter.graph().type(*operand) != rewriter.graph().type(value)) break;
    result = {*operand,
              step->op == ScalarOp::Multiply ? result.scale * *factor : result.scale / *factor};
  }
  return result;
}

// The input of a softmax, as scale * product + mask.
struct Scores {
  Node product;
  double scale = 1;
  std::optional<ValueId> mask;
};

// where(condition, scores, very low) or its mirror image, as a mask to add.
std::optional<ValueId> mask_from_select(Rewriter& rewriter, const SingleOperation& select,
                                        size_t scores_side) {
  const auto fill = select.operands[3 - scores_side].scalar;
  if (!fill || !(*fill <= kMaskedBias) || !select.operands[0].value) return std::nullopt;
  return add_map(rewriter.graph(), *select.operands[0].value, [&](Expr condition) {
    const Expr one = cast(condition, DType::F32);
    const Expr kept = one.like(0);
    const Expr masked = one.like(*fill);
    return scores_side == 1 ? tael::select(condition, kept, masked)
                            : tael::select(condition, masked, kept);
  });
}

std::optional<Scores> trace_scores(Rewriter& rewriter, ValueId value, int steps_left) {
  const Scaled scaled = unscale(rewriter, value);
  if (auto product = rewriter.producer(scaled.value, kMatMul.name))
    return Scores{std::move(*product), scaled.scale, std::nullopt};
  const auto step = operation_behind(rewriter, value);
  if (!step || steps_left == 0 || (step->op != ScalarOp::Add && step->op != ScalarOp::Select))
    return std::nullopt;

  const size_t first = step->op == ScalarOp::Select ? 1 : 0;
  for (const size_t side : {first, first + 1}) {
    const auto operand = step->operands[side].value;
    if (!operand || rewriter.graph().type(*operand) != rewriter.graph().type(value)) continue;
    auto scores = trace_scores(rewriter, *operand, steps_left - 1);
    if (!scores) continue;
    const auto mask = step->op == ScalarOp::Add ? step->operands[1 - side].value
                                                : mask_from_select(rewriter, *step, side);
    if (!mask) continue;
    scores->mask = scores->mask ? add_map(rewriter.graph(), *scores->mask, *mask,
                                          [](Expr a, Expr b) { return a + b; })
                                : *mask;
    return scores;
  }
  return std::nullopt;
}

// Looks past where(is_nan(weights), 0, weights), which exporters add for rows that have no key.
std::optional<Node> softmax_behind(Rewriter& rewriter, ValueId weights) {
  const auto guard = operation_behind(rewriter, weights);
  if (guard && guard->op == ScalarOp::Select && guard->operands[0].value &&
      guard->operands[1].scalar == 0.0) {
    const auto test = operation_behind(rewriter, *guard->operands[0].value);
    const auto guarded = guard->operands[2].value;
    if (test && guarded && test->op == ScalarOp::IsNan && test->operands[0].value == guarded)
      weights = *guarded;
  }
  return rewriter.producer(weights, kSoftmax.name);
}

// The mask as [rows, keys, 1], if it is the same for every head and query.
std::optional<ValueId> key_bias(Rewriter& rewriter, ValueId mask, const Dims& scores) {
  if (const auto expand = rewriter.producer(mask, kExpand.name)) mask = expand->inputs[0];
  Dims dims = rewriter.graph().type(mask).dims;
  dims.insert(dims.begin(), scores.size() - dims.size(), Dim(1));
  if (product(std::span(dims).subspan(1, dims.size() - 2)) != 1) return std::nullopt;
  const ValueId bias = rewriter.reshape(mask, {dims[0], dims.back(), 1});
  const Dims wanted{scores[0], scores.back(), 1};
  return rewriter.graph().type(bias).dims == wanted ? bias
                                                    : add_expand(rewriter.graph(), bias, wanted);
}

// Where an operand's heads lie side by side in a [rows, tokens, columns] value.
struct Heads {
  ValueId value;
  int64_t column = 0;
};

// `order` brings the operand's axes to [rows, tokens, heads, head width].
Heads find_heads(Rewriter& rewriter, ValueId operand, const Dims& dims,
                 const std::vector<int64_t>& order) {
  Graph& graph = rewriter.graph();
  const Dim& rows = dims[order[0]];
  const Dim& tokens = dims[order[1]];
  const Dim width = dims[order[2]] * dims[order[3]];
  if (const auto view = transposed(trace_view(rewriter, operand), dims, order)) {
    const auto columns = product(graph.type(view->source).dims).divided_by(rows * tokens);
    if (columns && columns->is_constant() && view->offset.is_constant() &&
        (*columns - view->offset - width).never_negative() &&
        view->walks({{rows * tokens, *columns}, {width, 1}})) {
      return {rewriter.reshape(view->source, {rows, tokens, *columns}), view->offset.constant()};
    }
  }
  return {rewriter.reshape(add_transpose(graph, rewriter.reshape(operand, dims), order),
                           {rows, tokens, width})};
}

// With no axis for heads, there is one head.
Dims with_head_axis(Dims dims) {
  if (dims.size() == 3) dims.insert(dims.begin() + 1, 1);
  return dims;
}

}  // namespace

std::optional<ValueId> recognise_attention(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  if (node.op != kMatMul.name || graph.type(node.inputs[0]).dtype != DType::F32)
    return std::nullopt;
  const auto softmax = softmax_behind(rewriter, node.inputs[0]);
  const auto scores =
      softmax ? trace_scores(rewriter, softmax->inputs[0], kMostScoreSteps) : std::nullopt;
  if (!scores) return std::nullopt;

  const Scaled queries = unscale(rewriter, scores->product.inputs[0]);
  const Scaled keys = unscale(rewriter, scores->product.inputs[1]);
  const Dims q = with_head_axis(graph.type(queries.value).dims);
  const Dims k = with_head_axis(graph.type(keys.value).dims);
  const Dims v = with_head_axis(graph.type(node.inputs[1]).dims);
  const Dims score_dims = graph.type(softmax->inputs[0]).dims;
  const auto has_other_rank = [&](ValueId id) {
    return graph.type(id).dims.size() != score_dims.size();
  };
  if (std::ranges::any_of(std::array{queries.value, keys.value, node.inputs[0], node.inputs[1]},
                          has_other_rank) ||
      q.size() != 4)
    return std::nullopt;
  if (v != Dims{q[0], q[1], k[3], q[3]} || k != Dims{q[0], q[1], q[3], k[3]}) return std::nullopt;
  if (!q[1].is_constant() || !q[3].is_constant() || q[1] * q[3] == 0) return std::nullopt;
  const auto bias = scores->mask ? key_bias(rewriter, *scores->mask, score_dims) : std::nullopt;
  if (scores->mask && !bias) return std::nullopt;

  const Heads query_heads = find_heads(rewriter, queries.value, q, {0, 2, 1, 3});
  const Heads key_heads = find_heads(rewriter, keys.value, k, {0, 3, 1, 2});
  const Heads value_heads = find_heads(rewriter, node.inputs[1], v, {0, 2, 1, 3});
  const ValueId result =
      add_attention(graph, {query_heads.value, key_heads.value, value_heads.value, bias},
                    {q[1].constant(), q[3].constant(), queries.scale * keys.scale * scores->scale,
                     query_heads.column, key_heads.column, value_heads.column});
  for (const Node* part : {&node, &*softmax, &scores->product})
    absorb_layers(graph.nodes.back(), *part);
  return add_transpose(graph, rewriter.reshape(result, {q[0], q[2], q[1], q[3]}), {0, 2, 1, 3});
}

std::optional<ValueId> settle_range_comparison(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const auto comparison = as_single_operation(graph, node);
  if (!comparison || comparison->op != ScalarOp::LessEqual ||
      comparison->operands[0].scalar != 0.0 || !comparison->operands[1].value)
    return std::nullopt;
  const auto range =
      rewriter.producer(trace_view(rewriter, *comparison->operands[1].value).source, kRange.name);
  if (!range || range->get<int64_t>("step") < 0 || !range->get<Dims>("range")[0].never_negative())
    return std::nullopt;
  Tensor truth(DType::Bool, {});
  truth.mutable_values<bool>()[0] = true;
  const Dims dims = graph.type(node.outputs[0]).dims;
  return add_expand(graph, graph.add_constant(truth), dims);
}

}  // namespace tael
