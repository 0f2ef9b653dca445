#include "compiler/token_packing.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/keyless_queries.h"
#include "compiler/passes.h"
#include "compiler/rewriter.h"
#include "compiler/token_grid.h"
#include "compiler/uses.h"
#include "ops/attention.h"
#include "ops/epilogue.h"
#include "ops/gather.h"
#include "ops/half_operands.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pick.h"
#include "ops/range.h"
#include "ops/tokens.h"

namespace tael {
namespace {

// The values that can be packed, and what together says which tokens they must keep.
struct PackingPlan {
  std::vector<bool> packed;
  std::vector<ValueId> biases;     // Keep the keys that they do not mask.
  std::vector<ValueId> selectors;  // Bool [rows, length, 1].
  std::vector<ValueId> picks;      // I64 [rows, 1, 1]: a position in each row.
  std::vector<Dim> positions;      // The same in every row.
  std::vector<Node> attentions;    // One for each way in which a keyless query may read padding.
};

template <class T>
void note_once(std::vector<T>& list, const T& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

// The position of the one token that the node slices from each row, if that is what it does.
std::optional<Dim> sliced_position(const TokenGrid& grid, const Node& node) {
  if (node.op != kSlice.name || grid.token_axes(node.inputs[0]) != 2 ||
      node.get<int64_t>("axis") != 1)
    return std::nullopt;
  const Dims& range = node.get<Dims>("range");
  return range[1] == 1 ? std::optional(range[0]) : std::nullopt;
}

class PackingPlanner {
 public:
  PackingPlanner(const Graph& graph, const TokenGrid& grid)
      : graph_(graph), grid_(grid), uses_(graph), plan_{std::vector<bool>(graph.values.size())} {}

  PackingPlan plan() && {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const ValueId result = node->outputs[0];
      const bool attends = grid_.is_masked_attention(*node);
      if (!(attends ? grid_.token_axes(result) == 2 : grid_.is_token_wise(*node)) ||
          uses_.is_output(result))
        continue;
      plan_.packed[result] = std::ranges::all_of(uses_.readers(result), [&](int reader) {
        return reads_some_tokens(graph_.nodes[reader], result, nullptr);
      });
    }
    for (const Node& node : graph_.nodes) {
      const ValueId result = node.outputs[0];
      if (plan_.packed[result] && !is_worth_packing(node)) plan_.packed[result] = false;
      for (const ValueId input : node.inputs) {
        if (plan_.packed[input]) reads_some_tokens(node, input, &plan_);
      }
      if (grid_.is_masked_attention(node)) note_attention(node);
    }
    return std::move(plan_);
  }

 private:
  // False if the node needs every token of x. Otherwise it notes which in `needs`, if there is one.
  bool reads_some_tokens(const Node& node, ValueId x, PackingPlan* needs) const {
    if (grid_.is_masked_attention(node)) {
      const AttentionInputs inputs = attention_inputs(node);
      return x != inputs.bias && x != inputs.outside_bias && x != inputs.score_bias &&
             (x != inputs.queries || plan_.packed[node.outputs[0]]);
    }
    if (plan_.packed[node.outputs[0]]) return true;
    const auto note = [&]<class T>(std::vector<T> PackingPlan::* list,
                                   const std::optional<T>& item) {
      if (item && needs != nullptr) note_once(needs->*list, *item);
      return item.has_value();
    };
    return note(&PackingPlan::positions, sliced_position(grid_, node)) ||
           note(&PackingPlan::picks, picked_position(node, x)) ||
           note(&PackingPlan::selectors, selector(node, x));
  }

  // The condition of where(condition, x, constant), if that is what the node does to x.
  std::optional<ValueId> selector(const Node& node, ValueId x) const {
    const auto operation = as_single_operation(graph_, node);
    if (!operation || operation->op != ScalarOp::Select || operation->operands[1].value != x ||
        !operation->operands[2].scalar || grid_.token_axes(x) != 2 ||
        graph_.type(node.outputs[0]).rank() != 3)
      return std::nullopt;
    const auto condition = operation->operands[0].value;
    return condition && condition != x && grid_.is_mask(*condition) ? condition : std::nullopt;
  }

  // Which token of each row the node takes from x, if it takes one whole token.
  std::optional<ValueId> picked_position(const Node& node, ValueId x) const {
    if (node.op != kPick.name || node.inputs[0] != x || node.get<int64_t>("axis") != 1 ||
        grid_.token_axes(x) != 2 || graph_.type(x).rank() != 3)
      return std::nullopt;
    ValueId indices = node.inputs[1];
    const int producer = uses_.producer(indices);
    if (producer != Uses::kNone && graph_.nodes[producer].op == kExpand.name)
      indices = graph_.nodes[producer].inputs[0];
    return graph_.type(indices).dims == Dims{grid_.rows(), 1, 1} ? std::optional(indices)
                                                                 : std::nullopt;
  }

  // Light steps before the first packed one would each need a copy to pack their own inputs.
  bool is_worth_packing(const Node& node) const {
    if (std::ranges::any_of(node.inputs, [&](ValueId id) { return plan_.packed[id]; })) return true;
    if (grid_.is_mask(node.outputs[0])) return false;
    if (node.op == kMap.name)
      return std::ranges::none_of(node.inputs,
                                  [&](ValueId id) { return grid_.is_by_position(node, id); });
    return is_linear(node) || node.op == kAttention.name || node.op == kLayerNorm.name ||
           node.op == kSoftmax.name;
  }

  void note_attention(const Node& node) {
    note_once(plan_.biases, *key_bias_of(node));
    const auto way_of = [&](const Node& attention) {
      const AttentionShape shape = attention_shape(attention);
      return shape.band.is_bounded()
                 ? Dims{*key_bias_of(attention), int64_t{plan_.packed[attention.outputs[0]]},
                        shape.first_query, graph_.type(attention.inputs[0]).dims[1]}
                 : Dims{*key_bias_of(attention)};
    };
    if (may_attend_to_padding(node) &&
        std::ranges::count(plan_.attentions, way_of(node), way_of) == 0)
      plan_.attentions.push_back(node);
  }

  const Graph& graph_;
  const TokenGrid& grid_;
  Uses uses_;
  PackingPlan plan_;
};

ValueId add_any(Graph& graph, const std::vector<ValueId>& masks) {
  if (masks.size() == 1) return masks[0];
  return add_map(graph, masks, [](std::span<const Expr> each) {
    Expr any = each[0];
    for (const Expr mask : each.subspan(1)) any = any | mask;
    return any;
  });
}

ValueId add_live_mask(Graph& graph, const TokenGrid& grid, const PackingPlan& plan) {
  // For each position, how far it lies past `origin`.
  const auto add_distances = [&](const Dim& origin) {
    return add_reshape(graph, add_range(graph, 0 - origin, grid.length()), {grid.length(), 1});
  };
  std::vector<ValueId> masks = plan.selectors;
  for (const ValueId bias : plan.biases) masks.push_back(add_unmasked(graph, bias));
  for (const Dim& position : plan.positions) {
    masks.push_back(
        add_map(graph, add_distances(position), [](Expr at) { return equal(at, at.like(0)); }));
  }
  for (const ValueId pick : plan.picks) {
    // A negative index counts from the end.
    masks.push_back(
        add_map(graph, {pick, add_distances(0), add_distances(grid.length())},
                [](std::span<const Expr> v) { return equal(v[0], v[1]) | equal(v[0], v[2]); }));
  }
  const ValueId live = add_any(graph, masks);

  masks = {live};
  for (const Node& attention : plan.attentions) {
    const bool packed = plan.packed[attention.outputs[0]];
    masks.push_back(add_has_keyless(graph, attention, packed ? std::optional(live) : std::nullopt));
  }
  return add_any(graph, masks);
}

// Adds the packed form of each node that makes or reads a packed value. Other values keep their
// ids.
class Packer {
 public:
  Packer(Graph& graph, const TokenGrid& grid, const PackingPlan& plan, TokenIndex index)
      : graph_(graph), grid_(grid), plan_(plan), index_(index) {}

  void add(Node node) {
    const ValueId result = node.outputs[0];
    const auto is_packed = [&](ValueId id) { return plan_.packed[id]; };
    if (grid_.is_masked_attention(node) &&
        (is_packed(result) || std::ranges::any_of(node.inputs, is_packed))) {
      pack_attention(node);
    } else if (is_packed(result)) {
      pack_token_wise(node);
    } else if (sliced_position(grid_, node) == Dim(0) && is_packed(node.inputs[0])) {
      const ValueId firsts = add_slice(graph_, index_.starts, 0, 0, grid_.rows());
      node = {"Reshape",
              {add_gather(graph_, packed(node.inputs[0]), firsts, 0)},
              {{"dims", graph_.type(result).dims}},
              node.outputs};
    } else {
      for (ValueId& input : node.inputs) input = is_packed(input) ? unpacked(input) : input;
    }
    if (is_packed(result))
      packed_[result] = add_node(graph_, std::move(node))[0];
    else
      graph_.nodes.push_back(std::move(node));
  }

 private:
  void pack_attention(Node& node) {
    AttentionInputs inputs = attention_inputs(node);
    if (plan_.packed[node.outputs[0]]) inputs.queries = packed(inputs.queries);
    for (ValueId* input : {&inputs.keys, &inputs.values, &*inputs.bias}) *input = packed(*input);
    if (inputs.outside_bias) inputs.outside_bias = packed(*inputs.outside_bias);
    inputs.starts = index_.starts;
    inputs.positions = index_.positions;
    Node replacement = attention_node(inputs, attention_shape(node));
    if (node.find(kHalfOperandsAttribute) != nullptr)
      replacement.set(kHalfOperandsAttribute, int64_t{1});
    node.inputs = std::move(replacement.inputs);
    node.attributes = std::move(replacement.attributes);
    node.set("padded_keys", Dims{grid_.length()});
  }

  void pack_token_wise(Node& node) {
    const Dims result = graph_.type(node.outputs[0]).dims;
    const int axes = grid_.token_axes(node.outputs[0]);
    const size_t inner = result.size() - axes;
    const Node before = node;
    for (ValueId& input : std::span(node.inputs).first(is_linear(node) ? 1 : node.inputs.size())) {
      const Dims dims = graph_.type(input).dims;
      if (grid_.holds(input))
        input = packed(input);
      else if (grid_.is_by_position(before, input))
        input = at_each_token(input, inner);
      else if (dims.size() > inner)
        input = add_reshape(graph_, input, Dims(dims.end() - inner, dims.end()));
    }
    if (node.op == kReshape.name) node.set("dims", with_first(tokens(), result, inner));
    if (node.find("axis") != nullptr) node.set("axis", node.get<int64_t>("axis") + 1 - axes);
  }

  Dim tokens() const { return graph_.type(index_.positions).dims[0]; }

  // `first`, and then the last `inner` of the dims.
  static Dims with_first(const Dim& first, const Dims& dims, size_t inner) {
    Dims result{first};
    result.insert(result.end(), dims.end() - inner, dims.end());
    return result;
  }

  ValueId packed(ValueId value) {
    if (!packed_.contains(value)) {
      const Dims dims = graph_.type(value).dims;
      const Dims flat =
          with_first(grid_.rows() * grid_.length(), dims, dims.size() - grid_.token_axes(value));
      packed_[value] = add_gather(graph_, add_reshape(graph_, value, flat), index_.positions, 0);
    }
    return packed_[value];
  }

  ValueId unpacked(ValueId value) {
    const Dims dims = graph_.type(value).dims;
    const Dim width = product(std::span(dims).subspan(grid_.token_axes(value)));
    const auto reshaped = [&](ValueId x, const Dims& to) {
      return graph_.type(x).dims == to ? x : add_reshape(graph_, x, to);
    };
    return reshaped(add_unpack_tokens(graph_, reshaped(packed(value), {tokens(), width}),
                                      index_.positions, {grid_.rows(), grid_.length(), width}),
                    dims);
  }

  // The line of a table of positions that belongs to each token.
  ValueId at_each_token(ValueId table, size_t inner) {
    if (!within_rows_) {
      within_rows_ =
          add_map(graph_, index_.positions, add_range(graph_, grid_.length(), 1),
                  [](Expr at, Expr length) { return Expr::apply(ScalarOp::FloorMod, at, length); });
    }
    if (!looked_up_.contains({table, inner})) {
      const Dims dims = graph_.type(table).dims;
      const ValueId lines = add_reshape(
          graph_, table, with_first(dims.end()[-1 - static_cast<int>(inner)], dims, inner));
      looked_up_[{table, inner}] = add_gather(graph_, lines, *within_rows_, 0);
    }
    return looked_up_[{table, inner}];
  }

  Graph& graph_;
  const TokenGrid& grid_;
  const PackingPlan& plan_;
  TokenIndex index_;
  std::map<ValueId, ValueId> packed_;
  std::optional<ValueId> within_rows_;  // Each token's position in its own row.
  std::map<std::pair<ValueId, size_t>, ValueId> looked_up_;
};

}  // namespace

std::optional<TokenSymbol> pack_tokens(Graph& graph) {
  const auto grid = TokenGrid::find(graph);
  if (!grid) return std::nullopt;
  const PackingPlan plan = PackingPlanner(graph, *grid).plan();

  // The masks must be known before anything is packed.
  std::vector<bool> waits = plan.packed;
  std::vector<Node> before;
  std::vector<Node> after;
  const auto is_waiting = [&](ValueId id) { return waits[id]; };
  for (const Node& node : graph.nodes) {
    const bool late = waits[node.outputs[0]] || std::ranges::any_of(node.inputs, is_waiting);
    for (const ValueId output : node.outputs) waits[output] = late;
    (late ? after : before).push_back(node);
  }
  if (after.empty() || std::ranges::any_of(plan.biases, is_waiting) ||
      std::ranges::any_of(plan.selectors, is_waiting) ||
      std::ranges::any_of(plan.picks, is_waiting))
    return std::nullopt;

  graph.nodes = std::move(before);
  TokenSymbol symbol{static_cast<int>(graph.symbols.size()), grid->rows() * grid->length()};
  graph.symbols.emplace_back("tokens");
  Packer packer(
      graph, *grid, plan,
      add_live_tokens(graph, add_live_mask(graph, *grid, plan), Dim::symbol(symbol.index)));
  for (Node& node : after) packer.add(std::move(node));
  remove_dead_code(graph);
  return symbol;
}

}  // namespace tael
