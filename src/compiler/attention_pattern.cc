#include "compiler/attention_pattern.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/attention_heads.h"
#include "compiler/attention_masks.h"
#include "compiler/uses.h"
#include "ops/attention.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace tael {
namespace {

constexpr int kMostScoreSteps = 8;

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

// Whether it has an element of its own for each that `whole` has, and no others.
bool spans(const ScoreOperand& operand, const ScoreOperand& whole) {
  return operand.axes.size() == whole.axes.size() &&
         std::ranges::all_of(operand.axes,
                             [](const auto& axis) { return axis.count == axis.extent; });
}

// An input of the Map that makes `result`, spelt out if it cuts across the axes of the scores.
ScoreOperand map_input(Graph& graph, const ScoreOperand& result, ValueId input) {
  if (auto operand = broadcast_input(graph, result, input)) return *operand;
  return {add_expand(graph, input, graph.type(result.value).dims), result.axes};
}

// The input of a softmax: scale * product, and then the steps.
struct Scores {
  Node product;
  ScoreOperand place;  // Of the product's result.
  double scale = 1;
  std::vector<ScoreStep> steps;
};

// Takes a sum apart, since one of its terms may be a mask and another a learned bias.
void add_summands(Rewriter& rewriter, const ScoreOperand& term, std::vector<ScoreStep>& steps,
                  int depth = 0) {
  const ScoreOperand sum = behind_moves(rewriter, term);
  const auto step = operation_behind(rewriter, sum.value);
  if (step && step->op == ScalarOp::Add && step->operands[0].value && step->operands[1].value &&
      depth < 2) {
    for (const SingleOperation::Operand& operand : step->operands)
      add_summands(rewriter, map_input(rewriter.graph(), sum, *operand.value), steps, depth + 1);
  } else {
    steps.push_back({sum});
  }
}

void scale_steps(Graph& graph, std::span<ScoreStep> steps, double scale) {
  for (ScoreStep& step : steps) {
    if (step.fill)
      step.fill = static_cast<float>(*step.fill * scale);
    else if (scale != 1)
      step.operand.value = add_map(graph, step.operand.value, [&](Expr x) { return x * scale; });
  }
}

// A softmax is the same whatever is taken from all of a query's scores.
bool is_largest_score(Rewriter& rewriter, const ScoreOperand& term) {
  const auto reduce = rewriter.producer(behind_moves(rewriter, term).value, kReduce.name);
  return reduce && reduction_of(*reduce) == Reduction::Max &&
         std::ranges::count(term.axes, ScoreAxis::Key, &ScoreOperand::Axis::role) == 0;
}

// Notes what `operation` does to the scores, which are its operand number `side`.
bool add_score_step(Rewriter& rewriter, const ScoreOperand& result,
                    const SingleOperation& operation, size_t side, std::vector<ScoreStep>& steps) {
  Graph& graph = rewriter.graph();
  if (operation.op == ScalarOp::Select) {
    const std::optional<ValueId> condition = operation.operands[0].value;
    const std::optional<double> fill = operation.operands[3 - side].scalar;
    if (!condition || !fill) return false;
    steps.push_back({map_input(graph, result, *condition), fill, side == 2});
    return true;
  }
  const std::optional<ValueId> other = operation.operands[1 - side].value;
  if (!other) return false;
  ScoreOperand term = map_input(graph, result, *other);
  if (operation.op == ScalarOp::Subtract) {
    if (side != 0) return false;
    if (is_largest_score(rewriter, term)) return true;
    term.value = add_map(graph, term.value, [](Expr x) { return x.like(0) - x; });
  }
  add_summands(rewriter, term, steps);
  return true;
}

std::optional<Scores> trace_scores(Rewriter& rewriter, const ScoreOperand& moved, int steps_left) {
  const ScoreOperand result = behind_moves(rewriter, moved);
  if (!spans(result, moved) || steps_left < 0) return std::nullopt;
  if (auto product = rewriter.producer(result.value, kMatMul.name))
    return Scores{std::move(*product), result};
  if (const Scaled scaled = unscale(rewriter, result.value); scaled.value != result.value) {
    auto scores = trace_scores(rewriter, {scaled.value, result.axes}, steps_left - 1);
    if (!scores) return std::nullopt;
    scores->scale *= scaled.scale;
    scale_steps(rewriter.graph(), scores->steps, scaled.scale);
    return scores;
  }

  const auto step = operation_behind(rewriter, result.value);
  if (!step ||
      (step->op != ScalarOp::Add && step->op != ScalarOp::Subtract && step->op != ScalarOp::Select))
    return std::nullopt;
  const size_t first = step->op == ScalarOp::Select ? 1 : 0;
  for (const size_t side : {first, first + 1}) {
    const auto input = step->operands[side].value;
    const auto operand = input ? broadcast_input(rewriter.graph(), result, *input) : std::nullopt;
    if (!operand || !spans(*operand, result)) continue;
    auto scores = trace_scores(rewriter, *operand, steps_left - 1);
    if (scores && add_score_step(rewriter, result, *step, side, scores->steps)) return scores;
  }
  return std::nullopt;
}

// Some models take max(scores, lowest float), since two masks may add up to -infinity.
std::pair<ScoreOperand, std::optional<double>> before_floor(Rewriter& rewriter,
                                                            const ScoreOperand& scores) {
  const ScoreOperand result = behind_moves(rewriter, scores);
  const auto step = operation_behind(rewriter, result.value);
  if (!step || step->op != ScalarOp::Maximum || !spans(result, scores))
    return {scores, std::nullopt};
  const std::optional<double> floor = step->operands[1].scalar;
  const std::optional<ValueId> input = step->operands[0].value;
  if (!floor || !(*floor <= kAbsorbingBias) || !input) return {scores, std::nullopt};
  return {{*input, result.axes}, floor};
}

// The weights that multiply the values.
struct Weights {
  Node softmax;
  bool drops_nan = false;            // They are where(is_nan(softmax), 0, softmax).
  std::optional<ValueId> zeroed_by;  // They are where(this, 0, softmax).
};

// A model in float16 rounds its weights to that type. An Attention keeps all their digits.
ValueId past_reshapes_and_roundings(Rewriter& rewriter, ValueId value) {
  const auto converts_floats = [](const Formula::Term& term) {
    return (term.op == ScalarOp::Input || term.op == ScalarOp::Cast) &&
           (is_float(term.dtype) || is_half(term.dtype));
  };
  while (const auto node = rewriter.producer(value)) {
    const bool rounds = node->op == kMap.name && node->inputs.size() == 1 &&
                        std::ranges::all_of(node->get<Formula>("formula").terms, converts_floats);
    if (!rounds && node->op != kReshape.name) break;
    value = node->inputs[0];
  }
  return value;
}

std::optional<Weights> trace_weights(Rewriter& rewriter, ValueId value) {
  const Graph& graph = rewriter.graph();
  Weights weights;
  ValueId source = past_reshapes_and_roundings(rewriter, value);
  const auto guard = operation_behind(rewriter, source);
  if (guard && guard->op == ScalarOp::Select && guard->operands[0].value &&
      guard->operands[1].scalar == 0.0 && guard->operands[2].value) {
    const auto test = operation_behind(rewriter, *guard->operands[0].value);
    source = *guard->operands[2].value;
    weights.drops_nan = true;
    if (!test || test->op != ScalarOp::IsNan || test->operands[0].value != source)
      weights.zeroed_by = guard->operands[0].value;
  }
  source = past_reshapes_and_roundings(rewriter, source);
  auto softmax = rewriter.producer(source, kSoftmax.name);
  const Dims& dims = graph.type(source).dims;
  if (!softmax || graph.type(source).dtype != DType::F32 ||
      dims.back() != graph.type(value).dims.back() ||
      product(dims) != product(graph.type(value).dims))
    return std::nullopt;
  weights.softmax = std::move(*softmax);
  return weights;
}

// Masking scores and then zeroing the same weights is a mask of -infinity without its NaNs.
bool settle_zeroed_weights(const Weights& weights, Scores& scores) {
  if (!weights.zeroed_by) return true;
  if (scores.steps.empty()) return false;
  ScoreStep& last = scores.steps.back();
  if (!last.fill || !last.fills_where || last.operand.value != weights.zeroed_by) return false;
  last.fill = -std::numeric_limits<double>::infinity();
  return true;
}

Dims leading_dims(const Graph& graph, ValueId matrices) {
  const Dims& dims = graph.type(matrices).dims;
  return {dims.begin(), dims.end() - 2};
}

// A factor of `product`, repeated along any leading axis that it shares.
std::optional<HeadOperand> head_operand(Graph& graph, const Node& product, ValueId factor,
                                        bool transposed) {
  const Dims own = graph.type(factor).dims;
  const Dim& width = own[own.size() - (transposed ? 2 : 1)];
  if (!width.is_constant() || width == 0) return std::nullopt;
  Dims dims = leading_dims(graph, product.outputs[0]);
  dims.insert(dims.end(), own.end() - 2, own.end());
  if (tael::product(dims) != tael::product(own)) factor = add_expand(graph, factor, dims);
  return HeadOperand{factor, transposed, own[own.size() - (transposed ? 1 : 2)], width.constant()};
}

ScoreOperand score_operand(ValueId value, const HeadSplit& split, const Dim& queries,
                           const Dim& keys) {
  ScoreOperand operand{value,
                       {{ScoreAxis::Row, split.rows, 0, split.rows},
                        {ScoreAxis::Head, split.heads, 0, split.heads},
                        {ScoreAxis::Query, queries, 0, queries},
                        {ScoreAxis::Key, keys, 0, keys}}};
  if (split.heads_first) std::swap(operand.axes[0], operand.axes[1]);
  std::erase_if(operand.axes, [](const ScoreOperand::Axis& axis) { return axis.extent == 1; });
  return operand;
}

// Whether the product has the keys for its left factor. Empty if its matrices are not the scores'.
std::optional<bool> keys_come_first(const Graph& graph, const Scores& scores, ScoreOperand expected,
                                    const Dim& queries, const Dim& keys) {
  const Dims& dims = graph.type(scores.place.value).dims;
  const Dims matrix(dims.end() - 2, dims.end());
  const auto has_order = [&] {
    constexpr auto kRole = &ScoreOperand::Axis::role;
    return std::ranges::equal(scores.place.axes, expected.axes, {}, kRole, kRole);
  };
  if (has_order() && matrix == Dims{queries, keys}) return false;
  if (queries != 1 && keys != 1) std::swap(expected.axes.end()[-1], expected.axes.end()[-2]);
  return has_order() && matrix == Dims{keys, queries} ? std::optional(true) : std::nullopt;
}

}  // namespace

std::optional<ValueId> recognise_attention(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  if (node.op != kMatMul.name || graph.type(node.inputs[0]).dtype != DType::F32)
    return std::nullopt;
  const auto weights = trace_weights(rewriter, node.inputs[0]);
  const Dims leading = leading_dims(graph, node.outputs[0]);
  if (!weights || leading.empty() || product(leading) == 0 ||
      product(leading) != product(leading_dims(graph, node.inputs[0])))
    return std::nullopt;
  auto values = head_operand(graph, node, node.inputs[1], false);
  if (!values) return std::nullopt;

  const HeadSplit split = choose_head_split(rewriter, leading, *values);
  const Dim query_count = graph.type(node.inputs[0]).dims.end()[-2];
  const Dim key_count = graph.type(node.inputs[0]).dims.back();
  const ScoreOperand place =
      score_operand(weights->softmax.inputs[0], split, query_count, key_count);
  const auto [unraised, floor] = before_floor(rewriter, place);
  auto scores = trace_scores(rewriter, unraised, kMostScoreSteps);
  const auto fills_too_little = [](const ScoreStep& step) {
    return step.fill && !(*step.fill <= kMaskedBias);
  };
  if (!scores || std::ranges::any_of(scores->steps, fills_too_little) ||
      (floor && weights->zeroed_by) || !settle_zeroed_weights(*weights, *scores))
    return std::nullopt;
  const Node& product = scores->product;
  const auto swapped = keys_come_first(graph, *scores, place, query_count, key_count);
  if (!swapped) return std::nullopt;

  const Scaled query_factor = unscale(rewriter, product.inputs[*swapped ? 1 : 0]);
  const Scaled key_factor = unscale(rewriter, product.inputs[*swapped ? 0 : 1]);
  const auto queries = head_operand(graph, product, query_factor.value, *swapped);
  auto keys = head_operand(graph, product, key_factor.value, !*swapped);
  if (!queries || !keys) return std::nullopt;
  const auto masks = add_attention_masks(rewriter, {scores->steps, floor, weights->drops_nan},
                                         {split.rows, split.heads, query_count, key_count});
  if (!masks) return std::nullopt;

  const int64_t width = std::max(queries->width, values->width);
  const int64_t group = ungroup_heads(rewriter, split, *keys, *values);
  const HeadSplit shared{split.rows, split.heads / group, split.heads_first};
  const Heads q = find_heads(rewriter, split, *queries, width);
  const Heads k = find_heads(rewriter, shared, *keys, width);
  const Heads v = find_heads(rewriter, shared, *values, width);
  ValueId result = add_attention(
      graph, {q.value, k.value, v.value, masks->bias, masks->outside_bias, masks->score_bias},
      {split.heads, width, query_factor.scale * key_factor.scale * scores->scale, q.column,
       k.column, v.column, group, masks->band, 0, masks->keyless});
  for (const Node* part : {&node, &weights->softmax, &product})
    absorb_layers(graph.nodes.back(), *part);

  result = rewriter.reshape(result, {split.rows, query_count, split.heads, width});
  if (values->width < width) result = add_slice(graph, result, 3, 0, values->width);
  return add_transpose(graph, result, {split.heads_first ? 2 : 0, split.heads_first ? 0 : 2, 1, 3});
}

}  // namespace tael
