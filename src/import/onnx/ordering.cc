// Operators that put the elements of an axis in another order.

#include "import/onnx/indexing.h"
#include "import/onnx/operators.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/top.h"

namespace tael::onnx {
namespace {

constexpr int kDeepestUnsorting = 256;

Operands top_k(const Layer& layer) {
  const Operand x = layer.input(0);
  const int64_t axis = layer.integer("axis", -1);
  const Dims count = layer.has("k") ? Dims{layer.integer("k")} : layer.extents_at(1);
  check_model(count.size() == 1, "K must be one number");
  const bool is_narrow = is_integer(x.dtype()) && x.dtype() != DType::U64;
  const Operand lines = move_axis(is_narrow ? cast(x, DType::I64) : x, axis, -1);
  const std::vector<ValueId> top =
      add_top(layer.graph(), lines.id(), count[0], layer.flag("largest", true));
  const Operand values = layer.builder().adopt(top[0]);
  return {cast(move_axis(values, -1, axis), x.dtype()),
          move_axis(Operand(layer.builder(), top[1]), -1, axis)};
}

Operand reverse_sequence(const Layer& layer) {
  const Operand x = layer.input(0);
  const int time = normalize_axis(layer.integer("time_axis", 0), x.rank());
  const int rows = normalize_axis(layer.integer("batch_axis", 1), x.rank());
  check_model(time != rows, "time and the batch cannot share an axis");
  expect_rank(layer.input(1), 1, "the lengths");
  const Operand lengths = unsqueeze(as_indices(layer.input(1)), axis_range(1, x.rank() - rows));
  // A length that is negative or too long gives an index that is out of range.
  const Operand indices = map(positions(x, time), lengths, [](Expr at, Expr length) {
    return select(length < 0.0, at.like(INT32_MAX), select(at < length, length - at - 1.0, at));
  });
  return pick(x, indices, time);
}

// The Top node of which `order` lists every position, so that it is a permutation.
std::optional<Node> sorting_behind(Operand order) {
  std::optional<Node> node = order.made_by(kTop);
  if (!node || node->outputs[1] != order.id() || order.rank() != 1 ||
      order.graph().type(node->inputs[0]).dims != order.dims())
    return std::nullopt;
  return node;
}

// The permutation that `indices` inverts, by a scatter of 0, 1, 2, ... or by sorting it.
std::optional<Operand> inverted_order(Operand indices) {
  Builder& builder = indices.builder();
  if (const std::optional<Node> node = indices.made_by(kScatter);
      node && merge_of(*node) == Merge::Replace &&
      follows_axis(Operand(builder, node->inputs[2]), 0, indices.dim(0)))
    return Operand(builder, node->inputs[1]);
  if (const std::optional<Node> node = sorting_behind(indices);
      node && node->get<int64_t>("largest") == 0)
    return Operand(builder, node->inputs[0]);
  return std::nullopt;
}

// Rebuilds values as they would be had one sort not happened. That is possible while each node
// computes every position of the sorted axis alone and in the same way.
class Unsorter {
 public:
  explicit Unsorter(const Node& sorting) : sorting_(sorting) {}

  std::optional<Operand> unsort(Operand x, int axis, int depth = 0) {
    Builder& builder = x.builder();
    if (const auto known = done_.find({x.id(), axis}); known != done_.end()) return known->second;
    if (x.id() == sorting_.outputs[0]) return Operand(builder, sorting_.inputs[0]);
    if (unexpanded(x).dim(axis) == 1 && x.dim(axis) != 1) return x;
    if (builder.producer(x.id()) == nullptr || depth > kDeepestUnsorting) return std::nullopt;
    const Node node = *builder.producer(x.id());
    if (node.op == kGather.name && node.inputs[1] == sorting_.outputs[1] &&
        node.get<int64_t>("axis") == axis)
      return Operand(builder, node.inputs[0]);

    const auto output =
        static_cast<int>(std::ranges::find(node.outputs, x.id()) - node.outputs.begin());
    Operands inputs;
    bool follows = false;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      inputs.emplace_back(builder, node.inputs[input]);
      const std::optional<int> from = source_axis(node, inputs.back(), input, x, output, axis);
      if (!from) continue;
      const std::optional<Operand> unsorted = unsort(inputs.back(), *from, depth + 1);
      if (!unsorted) return std::nullopt;
      inputs.back() = *unsorted;
      follows = true;
    }
    if (!follows) return std::nullopt;
    // The other outputs of a recurrent layer are wanted too, and must not run it again.
    Operands& results = copies_[{node.outputs[0], ids_of(inputs)}];
    if (results.empty()) results = builder.repeat(node, inputs);
    return done_.emplace(std::pair(x.id(), axis), results[output]).first->second;
  }

 private:
  // The axis of an input that becomes `axis` of the output.
  static std::optional<int> source_axis(const Node& node, Operand source, int input, Operand result,
                                        int output, int axis) {
    const auto carry = find_op(node.op).carry_axis;
    for (int from = 0; from < source.rank(); ++from) {
      const bool is_same =
          source.dim(from) == result.dim(axis) &&
          product(part(source.dims(), 0, from)) == product(part(result.dims(), 0, axis));
      // An axis of 1 is alike for every position.
      if (node.op == kReshape.name ? is_same
                                   : source.dim(from) != 1 && carry != nullptr &&
                                         carry(source.graph(), node, input, from, output) == axis)
        return from;
    }
    return std::nullopt;
  }

  const Node& sorting_;
  std::map<std::pair<ValueId, int>, Operand> done_;
  std::map<std::pair<ValueId, std::vector<ValueId>>, Operands> copies_;
};

}  // namespace

std::optional<Operand> without_sorting(Operand table, Operand indices, int axis) {
  if (indices.dims() != Dims{table.dim(axis)}) return std::nullopt;
  const std::optional<Operand> order = inverted_order(indices);
  const std::optional<Node> sorting = order ? sorting_behind(*order) : std::nullopt;
  if (!sorting || order->dims() != indices.dims()) return std::nullopt;
  return Unsorter(*sorting).unsort(table, axis);
}

std::span<const Operator> ordering_operators() {
  static const Operator kOperators[] = {
      {"ReverseSequence", reverse_sequence, "batch_axis time_axis"},
      {"TopK", top_k, "axis k largest sorted", "Always sorted, with NaN as the largest"},
  };
  return kOperators;
}

}  // namespace tael::onnx
