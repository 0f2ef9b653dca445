#include "compiler/attention_heads.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/views.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael {
namespace {

constexpr int kMostStepsOnHeads = 16;
constexpr int64_t kMostHeads = 1024;

// An operand as four axes, and the order that makes them [rows, tokens, heads, width].
struct HeadAxes {
  Dims dims;
  std::vector<int64_t> order{0, 2, 1, 3};

  HeadAxes(const HeadSplit& split, const HeadOperand& operand)
      : dims{split.rows, split.heads, operand.tokens, operand.width} {
    if (split.heads_first) {
      std::swap(dims[0], dims[1]);
      std::swap(order[0], order[2]);
    }
    if (operand.transposed) {
      std::swap(dims[2], dims[3]);
      std::swap(order[1], order[3]);
    }
  }
};

// An operand in the order [rows, tokens, heads, width], whose source has `columns` for each token.
struct TokenView {
  View view;
  int64_t columns = 0;
};

std::optional<TokenView> view_by_token(Rewriter& rewriter, const HeadSplit& split,
                                       const HeadOperand& operand) {
  const HeadAxes axes(split, operand);
  const auto view = transposed(trace_view(rewriter, operand.value), axes.dims, axes.order);
  if (!view || !view->offset.is_constant()) return std::nullopt;
  const auto columns =
      product(rewriter.graph().type(view->source).dims).divided_by(split.rows * operand.tokens);
  if (!columns || !columns->is_constant()) return std::nullopt;
  return TokenView{*view, columns->constant()};
}

std::optional<Heads> heads_in_place(Rewriter& rewriter, const HeadSplit& split,
                                    const HeadOperand& operand) {
  const std::optional<TokenView> tokens = view_by_token(rewriter, split, operand);
  if (!tokens) return std::nullopt;
  const auto& [view, columns] = *tokens;
  const int64_t width = split.heads * operand.width;
  if (view.offset.constant() + width > columns ||
      !view.walks({{split.rows * operand.tokens, columns}, {width, 1}}))
    return std::nullopt;
  return Heads{rewriter.reshape(view.source, {split.rows, operand.tokens, columns}),
               view.offset.constant()};
}

// As [rows, tokens, heads, width], where each head is a part of a wider one: some models keep a
// head's query, key and value side by side.
std::optional<ValueId> heads_by_slicing(Rewriter& rewriter, const HeadSplit& split,
                                        const HeadOperand& operand) {
  const std::optional<TokenView> tokens = view_by_token(rewriter, split, operand);
  if (!tokens || tokens->columns % split.heads != 0) return std::nullopt;
  const int64_t whole = tokens->columns / split.heads;
  const View& view = tokens->view;
  if (view.offset.constant() + operand.width > whole ||
      !view.walks({{split.rows * operand.tokens * split.heads, whole}, {operand.width, 1}}))
    return std::nullopt;
  return add_slice(rewriter.graph(),
                   rewriter.reshape(view.source, {split.rows, operand.tokens, split.heads, whole}),
                   3, view.offset, operand.width);
}

// Moves a transpose back through the steps that a model takes on each head, such as a rotary
// embedding, until it cancels with the one that split the heads. Those steps then run on tokens,
// and can be packed.
class EarlierTranspose {
 public:
  explicit EarlierTranspose(Rewriter& rewriter) : rewriter_(rewriter), graph_(rewriter.graph()) {}

  ValueId add(ValueId value, const std::vector<int64_t>& order,
              int steps_left = kMostStepsOnHeads) {
    if (const auto known = done_.find({value, order}); known != done_.end()) return known->second;
    return done_[{value, order}] = add_anew(value, order, steps_left);
  }

 private:
  ValueId add_anew(ValueId value, const std::vector<int64_t>& order, int steps_left) {
    if (std::ranges::is_sorted(order)) return value;
    Dims dims = graph_.type(value).dims;
    const bool whole = dims.size() == order.size();
    dims.insert(dims.begin(), order.size() - dims.size(), Dim(1));
    std::optional<Node> node = whole && steps_left > 0 ? rewriter_.producer(value) : std::nullopt;
    if (node && node->op == kTranspose.name) {
      std::vector<int64_t> both = order;
      for (int64_t& axis : both) axis = node->get<std::vector<int64_t>>("order")[axis];
      return add(node->inputs[0], both, steps_left - 1);
    }
    if (node && node->op == kReshape.name) {
      // Reshapes around a transpose of keys often come back to the shape that they began with.
      if (const auto source = source_in_other_order(value, order)) return *source;
      if (const auto source = before_reshaping_columns(*node, order, steps_left)) return *source;
    }
    const bool has_axis = node && (node->op == kSlice.name || node->op == kConcat.name);
    if (!has_axis && !(node && node->op == kMap.name))
      return add_transpose(graph_, rewriter_.reshape(value, dims), order);
    for (ValueId& input : node->inputs) {
      if (graph_.type(input).rank() > 0) input = add(input, order, steps_left - 1);
    }
    if (has_axis)
      node->set("axis",
                int64_t{std::ranges::find(order, node->get<int64_t>("axis")) - order.begin()});
    return rewriter_.repeat(*node, node->inputs);
  }

  // For a Reshape that only regroups the axes after those that `order` moves.
  std::optional<ValueId> before_reshaping_columns(const Node& reshape, std::vector<int64_t> order,
                                                  int steps_left) {
    const Dims from = graph_.type(reshape.inputs[0]).dims;
    const Dims to = graph_.type(reshape.outputs[0]).dims;
    Dims result(order.size());
    std::ranges::transform(order, result.begin(), [&](int64_t axis) { return to[axis]; });
    while (order.back() == std::ssize(order) - 1) order.pop_back();
    if (from.size() < order.size() ||
        !std::equal(to.begin(), to.begin() + std::ssize(order), from.begin()))
      return std::nullopt;
    while (order.size() < from.size()) order.push_back(std::ssize(order));
    return rewriter_.reshape(add(reshape.inputs[0], order, steps_left - 1), result);
  }

  std::optional<ValueId> source_in_other_order(ValueId value, const std::vector<int64_t>& order) {
    const Dims dims = graph_.type(value).dims;
    const auto view = transposed(trace_view(rewriter_, value), dims, order);
    if (!view || view->source == value || view->offset != 0) return std::nullopt;
    const Dims source = graph_.type(view->source).dims;
    if (source.size() != order.size()) return std::nullopt;
    const View plain{view->source, 0, {{product(source), 1}}};
    std::vector<int64_t> other(order.size());
    std::iota(other.begin(), other.end(), 0);
    do {
      const auto same_extent = [&](int64_t from, int64_t to) { return source[from] == dims[to]; };
      if (!std::ranges::equal(other, order, same_extent)) continue;
      const auto candidate = transposed(plain, source, other);
      if (candidate && candidate->axes == view->axes) return add(view->source, other);
    } while (std::ranges::next_permutation(other).found);
    return std::nullopt;
  }

  Rewriter& rewriter_;
  Graph& graph_;
  std::map<std::pair<ValueId, std::vector<int64_t>>, ValueId> done_;
};

// The operand before an Expand repeated its heads, and how often that did.
std::pair<HeadOperand, int64_t> before_repeating(Rewriter& rewriter, const HeadSplit& split,
                                                 const HeadOperand& operand) {
  const Graph& graph = rewriter.graph();
  const View view = trace_view(rewriter, operand.value);
  const auto expand = rewriter.producer(view.source, kExpand.name);
  if (!expand || split.heads_first || view.offset != 0) return {operand, 1};
  const Dims to = graph.type(view.source).dims;
  Dims from = graph.type(expand->inputs[0]).dims;
  from.insert(from.begin(), to.size() - from.size(), Dim(1));
  const auto axis = std::ranges::mismatch(from, to).in1 - from.begin();
  if (axis == std::ssize(to) || !to[axis].is_constant() || product(from) * to[axis] != product(to))
    return {operand, 1};
  const int64_t group = to[axis].constant();
  const Dim matrix = operand.tokens * operand.width;
  if (group == 0 || split.heads % group != 0 ||
      product(std::span(to).subspan(axis + 1)) != matrix ||
      product(to) != split.rows * split.heads * matrix)
    return {operand, 1};

  for (const bool stored_transposed : {false, true}) {
    const View::Axis tokens{operand.tokens, stored_transposed ? Dim(1) : Dim(operand.width)};
    const View::Axis columns{operand.width, stored_transposed ? operand.tokens : Dim(1)};
    if (view.walks({{split.rows * split.heads, matrix},
                    operand.transposed ? columns : tokens,
                    operand.transposed ? tokens : columns}))
      return {{expand->inputs[0], stored_transposed, operand.tokens, operand.width}, group};
  }
  return {operand, 1};
}

// The value before a Reshape, so that one to the shape that it began with is not made.
ValueId before_reshapes(Rewriter& rewriter, ValueId value) {
  while (const auto reshape = rewriter.producer(value, kReshape.name)) value = reshape->inputs[0];
  return value;
}

}  // namespace

HeadSplit choose_head_split(Rewriter& rewriter, const Dims& leading, const HeadOperand& values) {
  const Dim all = product(leading);
  const int64_t factor = all.terms().size() == 1 ? all.terms()[0].coefficient : 1;
  const auto split_of = [&](int64_t heads, bool heads_first) {
    return HeadSplit{*all.divided_by(heads), heads, heads_first};
  };
  HeadSplit usual{all};
  if (leading.size() > 1 && leading.back().is_constant())
    usual = split_of(leading.back().constant(), false);
  else if (leading.size() > 1 && leading.front().is_constant())
    usual = split_of(leading.front().constant(), true);
  else if (!all.is_constant())
    usual = split_of(factor, false);
  if (heads_in_place(rewriter, usual, values)) return usual;

  // Values whose heads were moved or repeated could be read as rows of one head, but at that cost.
  const auto source = rewriter.producer(trace_view(rewriter, values.value).source);
  const int64_t fewest = source && strided_view(rewriter.graph(), *source) ? 2 : 1;
  for (int64_t heads = std::min(factor, kMostHeads); heads >= fewest; --heads) {
    for (const bool heads_first : {false, true}) {
      if (factor % heads == 0 && heads_in_place(rewriter, split_of(heads, heads_first), values))
        return split_of(heads, heads_first);
    }
  }
  return usual;
}

int64_t ungroup_heads(Rewriter& rewriter, const HeadSplit& split, HeadOperand& keys,
                      HeadOperand& values) {
  const auto [own_keys, group] = before_repeating(rewriter, split, keys);
  const auto [own_values, value_group] = before_repeating(rewriter, split, values);
  if (group != value_group) return 1;
  keys = own_keys;
  values = own_values;
  return group;
}

Heads find_heads(Rewriter& rewriter, const HeadSplit& split, const HeadOperand& operand,
                 int64_t width) {
  Graph& graph = rewriter.graph();
  const HeadAxes axes(split, operand);
  const ValueId source = before_reshapes(rewriter, operand.value);
  if (operand.width == width) {
    if (const auto heads = heads_in_place(rewriter, split, operand)) return *heads;
  }
  const std::optional<ValueId> sliced =
      split.heads > 1 ? heads_by_slicing(rewriter, split, operand) : std::nullopt;
  ValueId heads =
      sliced ? *sliced
             : EarlierTranspose(rewriter).add(rewriter.reshape(source, axes.dims), axes.order);
  if (operand.width < width) {
    const ValueId zeros =
        add_expand(graph, graph.add_constant(Tensor(DType::F32, {})),
                   {split.rows, operand.tokens, split.heads, width - operand.width});
    heads = add_concat(graph, {heads, zeros}, 3);
  }
  return {rewriter.reshape(heads, {split.rows, operand.tokens, Dim(split.heads) * width})};
}

std::optional<ValueId> transpose_for_joined_slices(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  if (node.op != kConcat.name || node.inputs.size() < 2) return std::nullopt;
  const Dims part = graph.type(node.inputs[0]).dims;
  const View first = trace_view(rewriter, node.inputs[0]);
  const Dim step = trace_view(rewriter, node.inputs[1]).offset;
  const int64_t count = std::ssize(node.inputs);
  for (int64_t index = 0; index < count; ++index) {
    const View view = trace_view(rewriter, node.inputs[index]);
    if (view.source != first.source || view.axes != first.axes || view.offset != step * index ||
        graph.type(node.inputs[index]).dims != part)
      return std::nullopt;
  }
  // The source as [outer, count, step], of which each part is [outer, step] in its own order.
  const auto outer = step == 0 ? std::nullopt : product(part).divided_by(step);
  if (!outer || product(graph.type(first.source).dims) != product(part) * count ||
      !first.walks({{*outer, step * count}, {step, 1}}))
    return std::nullopt;

  // The parts' own axis moves from before `step` elements to before `inner` ones.
  const Dim inner = product(std::span(part).subspan(node.get<int64_t>("axis")));
  if (inner == step) return first.source;
  const bool outward = inner.divided_by(step).has_value();
  const Dim& least = outward ? step : inner;
  const Dim& most = outward ? inner : step;
  const auto between = most.divided_by(least);
  const auto rest = product(part).divided_by(most);
  if (!between || !rest) return std::nullopt;
  const Dims dims =
      outward ? Dims{*rest, *between, count, least} : Dims{*rest, count, *between, least};
  return add_transpose(graph, rewriter.reshape(first.source, dims), {0, 2, 1, 3});
}

std::optional<ValueId> reverse_rotated_halves(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  if (node.op != kConcat.name || node.inputs.size() != 2) return std::nullopt;
  const auto map = rewriter.producer(node.inputs[0]);
  const auto negation = map ? as_single_operation(graph, *map) : std::nullopt;
  if (!negation || negation->op != ScalarOp::Negate) return std::nullopt;
  const auto upper = rewriter.producer(map->inputs[0], kSlice.name);
  const auto lower = rewriter.producer(node.inputs[1], kSlice.name);
  const TensorType type = graph.type(node.outputs[0]);
  if (!upper || !lower || upper->inputs != lower->inputs || graph.type(upper->inputs[0]) != type ||
      type.dtype != DType::F32 || !type.dims.back().is_constant())
    return std::nullopt;
  const int last = type.rank() - 1;
  const int64_t half = type.dims.back().constant() / 2;
  const auto takes_half = [&](const Node& slice, int64_t start) {
    return slice.get<int64_t>("axis") == last && slice.get<int64_t>("step") == 1 &&
           slice.get<Dims>("range") == Dims{start, half};
  };
  if (node.get<int64_t>("axis") != last || !takes_half(*lower, 0) || !takes_half(*upper, half))
    return std::nullopt;

  Dims halves = type.dims;
  halves.back() = 2;
  halves.emplace_back(half);
  const ValueId reversed =
      add_slice(graph, add_reshape(graph, lower->inputs[0], halves), last, 1, 2, -1);
  std::vector<float> signs(2 * half, 1);
  std::fill_n(signs.begin(), half, -1.0F);
  return add_map(graph, add_reshape(graph, reversed, type.dims),
                 graph.add_constant(Tensor::of<float>({2 * half}, signs)),
                 [](Expr x, Expr sign) { return x * sign; });
}

}  // namespace tael
