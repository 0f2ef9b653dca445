#include "compiler/slice_hoisting.h"

#include <algorithm>
#include <map>

#include "compiler/uses.h"
#include "ops/attention.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/pick.h"
#include "ops/range.h"

namespace tael {
namespace {

// Excerpts are made by recursion, so one is hoisted no further than this.
constexpr int kMostHoistedSteps = 256;

struct Excerpt {
  int axis;
  Dim start;
  Dim count;
  // In place of `start`, an I64 [rows, 1, 1] with a position along axis 1 for each row.
  std::optional<ValueId> picks;

  bool operator==(const Excerpt&) const = default;
};

// What all the readers of a value need of it.
struct Demand {
  bool read = false;
  int steps = 0;                   // From the furthest Slice or Pick.
  std::optional<Excerpt> excerpt;  // Empty for the whole.

  void add(const std::optional<Excerpt>& wanted) {
    excerpt = !read || excerpt == wanted ? wanted : std::nullopt;
    read = true;
  }
};

std::optional<Excerpt> excerpt_of_pick(const Graph& graph, const Uses& uses, const Node& node) {
  const int expand = uses.producer(node.inputs[1]);
  const ValueId picks = expand != Uses::kNone && graph.nodes[expand].op == kExpand.name
                            ? graph.nodes[expand].inputs[0]
                            : node.inputs[1];
  const Dims& dims = graph.type(node.inputs[0]).dims;
  if (dims.size() != 3 || node.get<int64_t>("axis") != 1 ||
      graph.type(picks).dims != Dims{dims[0], 1, 1} || graph.type(node.outputs[0]).dims[1] != 1)
    return std::nullopt;
  return Excerpt{1, 0, 1, picks};
}

// What a Slice or a Pick takes of this input.
std::optional<Excerpt> excerpt_taken(const Graph& graph, const Uses& uses, const Node& node,
                                     int input) {
  if (node.op == kPick.name && input == 0) return excerpt_of_pick(graph, uses, node);
  if (node.op != kSlice.name || node.get<int64_t>("step") != 1) return std::nullopt;
  const auto axis = static_cast<int>(node.get<int64_t>("axis"));
  if (graph.type(node.inputs[0]).dims[axis].mentions(kBatchSymbol)) return std::nullopt;
  return Excerpt{axis, node.get<Dims>("range")[0], node.get<Dims>("range")[1]};
}

// The part of one input that an excerpt of the output is computed from. Empty for the whole.
std::optional<Excerpt> excerpt_of_input(const Graph& graph, const Node& node, int input,
                                        Excerpt excerpt) {
  const Dims& dims = graph.type(node.inputs[input]).dims;
  const auto carried = [&](int axis) -> std::optional<int> {
    if (node.op != kAttention.name || excerpt.axis != 1)
      return find_op(node.op).carry_axis(graph, node, input, axis, 0);
    // Even with a band, which is then told where its queries begin.
    const AttentionSlots slots = attention_slots(node);
    return (input == slots.queries && axis == 1) || (input == slots.score_bias && axis == 2) ? 1
                                                                                             : 0;
  };
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 1 || carried(axis) != excerpt.axis) continue;
    excerpt.axis = axis;
    return excerpt;
  }
  return std::nullopt;
}

// Operators whose attributes do not depend on their shapes, and that reject no row.
bool can_narrow(const Graph& graph, const Node& node, const Excerpt& excerpt) {
  constexpr std::string_view kOps[] = {"Attention", "Concat", "LayerNorm", "Linear",
                                       "Map",       "Reduce", "Slice",     "Softmax"};
  if (std::ranges::count(kOps, node.op) == 0) return false;
  if (excerpt.picks && node.op == kAttention.name && attention_shape(node).band.is_bounded())
    return false;
  const Dims& result = graph.type(node.outputs[0]).dims;
  // Parts of the columns are left to the kernels, and a slice of a slice stays as it is.
  const bool moves = node.op == kSlice.name || node.op == kConcat.name;
  if (moves && node.get<int64_t>("axis") <= excerpt.axis) return false;
  bool narrows = false;
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    if (!excerpt_of_input(graph, node, input, excerpt)) continue;
    const Dims& dims = graph.type(node.inputs[input]).dims;
    if (excerpt.picks && (dims.size() != 3 || dims[0] != result[0])) return false;
    narrows = true;
  }
  return narrows;
}

// By value id: the excerpt to compute in place of the whole.
std::vector<std::optional<Excerpt>> find_excerpts(const Graph& graph) {
  const Uses uses(graph);
  std::vector<Demand> demands(graph.values.size());
  std::vector<std::optional<Excerpt>> excerpts(graph.values.size());
  for (const Output& output : graph.outputs) demands[output.value].add(std::nullopt);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const std::optional<Excerpt>& wanted = demands[node->outputs[0]].excerpt;
    const int steps = demands[node->outputs[0]].steps;
    const bool narrowed = wanted && steps < kMostHoistedSteps && can_narrow(graph, *node, *wanted);
    if (narrowed) excerpts[node->outputs[0]] = wanted;
    for (int input = 0; input < std::ssize(node->inputs); ++input) {
      Demand& demand = demands[node->inputs[input]];
      if (narrowed) demand.steps = std::max(demand.steps, steps + 1);
      demand.add(narrowed ? excerpt_of_input(graph, *node, input, *wanted)
                          : excerpt_taken(graph, uses, *node, input));
    }
  }
  return excerpts;
}

// Makes each excerpt where the Slice or the Pick was, since only there are a Pick's positions sure
// to be known.
class ExcerptMaker {
 public:
  explicit ExcerptMaker(const Graph& graph) : excerpts_(find_excerpts(graph)) {}

  std::optional<ValueId> rewrite(Rewriter& rewriter, const Node& node) {
    if ((node.op != kSlice.name && node.op != kPick.name) || !is_narrowed(node.inputs[0]) ||
        is_narrowed(node.outputs[0]))
      return std::nullopt;
    Excerpt excerpt = *excerpts_[node.inputs[0]];
    if (excerpt.picks) {  // They may have been rewritten.
      const auto expand = rewriter.producer(node.inputs[1], kExpand.name);
      excerpt.picks = expand ? expand->inputs[0] : node.inputs[1];
    }
    return make(rewriter, node.inputs[0], excerpt);
  }

 private:
  bool is_narrowed(ValueId id) const { return id < std::ssize(excerpts_) && excerpts_[id]; }

  ValueId make(Rewriter& rewriter, ValueId value, const Excerpt& excerpt) {
    Graph& graph = rewriter.graph();
    if (!is_narrowed(value) && excerpt.picks) {
      Dims dims = graph.type(value).dims;
      dims[1] = 1;
      return add_pick(graph, value, add_expand(graph, *excerpt.picks, dims), 1);
    }
    if (!is_narrowed(value))
      return add_slice(graph, value, excerpt.axis, excerpt.start, excerpt.count);
    if (const auto known = made_.find(value); known != made_.end()) return known->second;

    Node node = *rewriter.producer(value);
    std::vector<ValueId> inputs = node.inputs;
    for (int index = 0; index < std::ssize(inputs); ++index) {
      if (const auto part = excerpt_of_input(graph, node, index, excerpt))
        inputs[index] = make(rewriter, inputs[index], *part);
    }
    if (node.op == kAttention.name && excerpt.axis == 1 && attention_shape(node).band.is_bounded())
      node.set("first_query", Dims{attention_shape(node).first_query + excerpt.start});
    return made_[value] = rewriter.repeat(node, inputs);
  }

  std::vector<std::optional<Excerpt>> excerpts_;
  std::map<ValueId, ValueId> made_;
};

std::optional<Node> producer_past_reshapes(Rewriter& rewriter, ValueId value) {
  std::optional<Node> node = rewriter.producer(value);
  while (node && node->op == kReshape.name) node = rewriter.producer(node->inputs[0]);
  return node;
}

// The extent that a value of one element holds.
std::optional<Dim> extent_in(Rewriter& rewriter, const SingleOperation::Operand& operand) {
  if (operand.scalar)
    return std::abs(*operand.scalar) < 1e9
               ? std::optional<Dim>(static_cast<int64_t>(*operand.scalar))
               : std::nullopt;
  const auto range = producer_past_reshapes(rewriter, *operand.value);
  if (!range || range->op != kRange.name || range->get<Dims>("range")[1] != 1) return std::nullopt;
  return range->get<Dims>("range")[0];
}

// `length`, if the value is arange(rows) * length.
std::optional<Dim> row_length_in(Rewriter& rewriter, ValueId value, const Dim& rows) {
  const auto step_of_rows = [&](std::optional<ValueId> id) -> std::optional<Dim> {
    const auto range = id ? rewriter.producer(*id, kRange.name) : std::nullopt;
    if (!range || range->get<Dims>("range") != Dims{0, rows}) return std::nullopt;
    return range->get<int64_t>("step");
  };
  const auto node = rewriter.producer(value);
  const auto product = node ? as_single_operation(rewriter.graph(), *node) : std::nullopt;
  if (!product || product->op != ScalarOp::Multiply) return step_of_rows(value);
  for (const size_t side : {0, 1}) {
    if (step_of_rows(product->operands[side].value) == Dim(1))
      return extent_in(rewriter, product->operands[1 - side]);
  }
  return std::nullopt;
}

}  // namespace

void hoist_slices(Graph& graph) {
  ExcerptMaker maker(graph);
  Rewriter::apply(
      graph, [&](Rewriter& rewriter, const Node& node) { return maker.rewrite(rewriter, node); });
}

std::optional<ValueId> pick_within_rows(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  if (node.op != kGather.name || node.get<int64_t>("axis") != 0) return std::nullopt;
  const TensorType indices = graph.type(node.inputs[1]);
  const auto map = rewriter.producer(node.inputs[1]);
  const auto sum = map ? as_single_operation(graph, *map) : std::nullopt;
  if (indices.rank() != 1 || indices.dtype != DType::I64 || !sum || sum->op != ScalarOp::Add)
    return std::nullopt;
  const Dim& rows = indices.dims[0];
  const Dims table = graph.type(node.inputs[0]).dims;
  for (const size_t side : {0, 1}) {
    const std::optional<ValueId> starts = sum->operands[side].value;
    const std::optional<ValueId> within = sum->operands[1 - side].value;
    const auto length = starts && within ? row_length_in(rewriter, *starts, rows) : std::nullopt;
    if (!length || table[0] != rows * *length || graph.type(*within) != indices) continue;
    const Dim width = product(std::span(table).subspan(1));
    const ValueId picks =
        add_expand(graph, add_reshape(graph, *within, {rows, 1, 1}), {rows, 1, width});
    return add_pick(graph, add_reshape(graph, node.inputs[0], {rows, *length, width}), picks, 1);
  }
  return std::nullopt;
}

}  // namespace tael
