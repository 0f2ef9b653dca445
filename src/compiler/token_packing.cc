#include "compiler/token_packing.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/passes.h"
#include "compiler/rewriter.h"
#include "compiler/uses.h"
#include "ops/attention.h"
#include "ops/epilogue.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/tokens.h"

namespace tael {
namespace {

std::optional<ValueId> bias_of(const Node& node) {
  return node.op == kAttention.name ? attention_inputs(node).bias : std::nullopt;
}

// Tells which values hold a vector for each token of [rows, length].
class TokenGrid {
 public:
  TokenGrid(const Graph& graph, ValueId bias)
      : graph_(graph), rows_(graph.type(bias).dims[0]), length_(graph.type(bias).dims[1]) {}

  const Dim& rows() const { return rows_; }
  const Dim& length() const { return length_; }

  bool holds(ValueId value) const {
    const Dims& dims = graph_.type(value).dims;
    return dims.size() == 3 && dims[0] == rows_ && dims[1] == length_;
  }

  // Whether the node computes each token from that token's vectors and from plain vectors alone.
  bool is_token_wise(const Node& node) const {
    if (!is_linear(node) && node.op != kLayerNorm.name && node.op != kSoftmax.name &&
        node.op != kMap.name)
      return false;
    const auto inputs = std::span(node.inputs).first(is_linear(node) ? 1 : node.inputs.size());
    return holds(node.outputs[0]) && std::ranges::all_of(inputs, [&](ValueId id) {
             return holds(id) || graph_.type(id).rank() <= 1;
           });
  }

  bool is_masked_attention(const Node& node) const {
    return bias_of(node) && holds(*bias_of(node));
  }

  bool reads_first_token(const Node& node) const {
    return node.op == kSlice.name && holds(node.inputs[0]) && node.get<int64_t>("axis") == 1 &&
           node.get<Dims>("range") == Dims{0, 1};
  }

  // The condition of where(condition, x, constant), if that is what the node does to x.
  std::optional<ValueId> selector(const Node& node, ValueId x) const {
    const auto operation = as_single_operation(graph_, node);
    if (!operation || operation->op != ScalarOp::Select || operation->operands[1].value != x ||
        !operation->operands[2].scalar)
      return std::nullopt;
    const auto condition = operation->operands[0].value;
    return condition && condition != x && is_mask(*condition) ? condition : std::nullopt;
  }

  bool is_mask(ValueId value) const { return holds(value) && graph_.type(value).dims[2] == 1; }

 private:
  const Graph& graph_;
  Dim rows_;
  Dim length_;
};

std::optional<TokenGrid> find_grid(const Graph& graph) {
  const auto found =
      std::ranges::find_if(graph.nodes, [](const Node& node) { return bias_of(node).has_value(); });
  return found == graph.nodes.end() ? std::nullopt
                                    : std::optional(TokenGrid(graph, *bias_of(*found)));
}

ValueId add_visible(Graph& graph, ValueId bias) {
  return add_map(graph, bias, [](Expr x) { return !(x <= x.like(kMaskedBias)); });
}

ValueId add_zeroed(Graph& graph, ValueId keep, ValueId x) {
  return add_map(graph, keep, x, [](Expr condition, Expr element) {
    return select(condition, element, element.like(0));
  });
}

// Whether the queries and the keys are projections of the same tokens.
bool is_self_attention(const Graph& graph, const Uses& uses, const Node& attention) {
  const auto origin = [&](ValueId id) {
    const int producer = uses.producer(id);
    return producer != Uses::kNone && is_linear(graph.nodes[producer])
               ? graph.nodes[producer].inputs[0]
               : id;
  };
  return origin(attention.inputs[0]) == origin(attention.inputs[1]);
}

// The inputs that the masks come from, and what is made of those alone by arithmetic and reshaping.
std::set<ValueId> find_mask_values(const Graph& graph, const TokenGrid& grid) {
  std::set<ValueId> behind_masks;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (behind_masks.contains(node->outputs[0]))
      behind_masks.insert(node->inputs.begin(), node->inputs.end());
    if (const std::optional<ValueId> bias = bias_of(*node)) behind_masks.insert(*bias);
  }
  std::set<ValueId> masks;
  for (const Input& input : graph.inputs) {
    const bool holds_vectors = grid.holds(input.value) && !grid.is_mask(input.value);
    if (behind_masks.contains(input.value) && !holds_vectors) masks.insert(input.value);
  }
  const auto is_mask = [&](ValueId id) { return masks.contains(id); };
  const auto is_plain = [&](ValueId id) { return is_mask(id) || graph.constant(id) != nullptr; };
  for (const Node& node : graph.nodes) {
    if ((node.op == kMap.name || node.op == kReshape.name || node.op == kExpand.name) &&
        std::ranges::any_of(node.inputs, is_mask) && std::ranges::all_of(node.inputs, is_plain))
      masks.insert(node.outputs[0]);
  }
  return masks;
}

// The values that can be packed, and the masks that together say which tokens they must keep.
struct PackingPlan {
  std::vector<bool> packed;
  std::vector<ValueId> biases;
  std::vector<ValueId> selectors;
  bool keeps_first = false;
  std::vector<Node> attentions;  // One for each way in which a query may be keyless.
};

// Notes what the node needs of x. False if that is every token.
bool reads_some_tokens(const TokenGrid& grid, const Node& node, ValueId x, PackingPlan& plan) {
  if (grid.reads_first_token(node)) return plan.keeps_first = true;
  if (grid.is_masked_attention(node)) return x != node.inputs[0] || plan.packed[node.outputs[0]];
  if (plan.packed[node.outputs[0]]) return true;
  const auto selector = grid.selector(node, x);
  if (selector) plan.selectors.push_back(*selector);
  return selector.has_value();
}

PackingPlan plan_packing(const Graph& graph, const TokenGrid& grid) {
  const Uses uses(graph);
  PackingPlan plan{std::vector<bool>(graph.values.size())};
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const ValueId result = node->outputs[0];
    const bool attends = grid.is_masked_attention(*node);
    if (attends) {
      plan.biases.push_back(*bias_of(*node));
    }
    if (!(attends ? grid.holds(result) : grid.is_token_wise(*node)) || uses.is_output(result) ||
        grid.is_mask(result))
      continue;
    plan.packed[result] = std::ranges::all_of(uses.readers(result), [&](int reader) {
      return reads_some_tokens(grid, graph.nodes[reader], result, plan);
    });
  }
  const auto way_of = [&](const Node& node) {
    const AttentionShape shape = attention_shape(node);
    return shape.band.is_bounded() ? Dims{*bias_of(node), int64_t{plan.packed[node.outputs[0]]},
                                          shape.first_query, graph.type(node.inputs[0]).dims[1]}
                                   : Dims{*bias_of(node)};
  };
  for (const Node& node : graph.nodes) {
    if (grid.is_masked_attention(node) && attention_shape(node).keyless != Keyless::Zeros &&
        std::ranges::count(plan.attentions, way_of(node), way_of) == 0)
      plan.attentions.push_back(node);
  }
  for (std::vector<ValueId>* masks : {&plan.biases, &plan.selectors}) {
    std::ranges::sort(*masks);
    masks->erase(std::unique(masks->begin(), masks->end()), masks->end());
  }
  return plan;
}

ValueId add_any(Graph& graph, const std::vector<ValueId>& masks) {
  return add_map(graph, masks, [](std::span<const Expr> each) {
    Expr any = each[0];
    for (const Expr mask : each.subspan(1)) any = any | mask;
    return any;
  });
}

// Bool [rows, 1, 1]: whether the row may have a keyless query that is read. A band holds the
// query's own position, so a query whose own key is not masked has a key.
ValueId add_has_keyless(Graph& graph, const TokenGrid& grid, const Node& attention, bool packed,
                        ValueId live) {
  const AttentionShape shape = attention_shape(attention);
  const auto count = [&](ValueId mask, bool wanted) {
    const ValueId ones =
        add_map(graph, mask, [&](Expr x) { return cast(wanted ? x : !x, DType::F32); });
    return add_reshape(graph, add_reduce(graph, ones, Reduction::Sum, 1), {grid.rows(), 1, 1});
  };
  ValueId visible = add_visible(graph, *bias_of(attention));
  if (!shape.band.is_bounded())
    return add_map(graph, count(visible, true), [](Expr keys) { return keys < 1; });

  const Dim queries = graph.type(attention.inputs[0]).dims[1];
  if (packed) {
    visible = add_map(graph, visible, live, [](Expr seen, Expr read) { return seen | !read; });
  } else if (queries != grid.length()) {
    const bool within = (grid.length() - shape.first_query - queries).never_negative() ||
                        (shape.first_query == 0 && queries == 1);
    if (!within) return add_map(graph, visible, [](Expr seen) { return seen.like(1); });
    visible = add_slice(graph, visible, 1, shape.first_query, queries);
  }
  return add_map(graph, count(visible, false), [](Expr masked) { return masked > 0; });
}

ValueId add_live_mask(Graph& graph, const TokenGrid& grid, const PackingPlan& plan) {
  std::vector<ValueId> masks = plan.selectors;
  for (const ValueId bias : plan.biases) masks.push_back(add_visible(graph, bias));
  if (plan.keeps_first) {
    const ValueId position =
        add_reshape(graph, add_range(graph, 0, grid.length()), {grid.length(), 1});
    masks.push_back(add_map(graph, position, [](Expr at) { return equal(at, at.like(0)); }));
  }
  const ValueId live = add_any(graph, masks);

  // A keyless query that attends to all keys needs all of its row's tokens.
  masks = {live};
  for (const Node& attention : plan.attentions) {
    masks.push_back(
        add_has_keyless(graph, grid, attention, plan.packed[attention.outputs[0]], live));
  }
  return masks.size() == 1 ? live : add_any(graph, masks);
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
      for (ValueId& input : node.inputs) input = grid_.holds(input) ? packed(input) : input;
    } else if (grid_.reads_first_token(node) && is_packed(node.inputs[0])) {
      const ValueId firsts = add_slice(graph_, index_.starts, 0, 0, grid_.rows());
      node = {"Reshape",
              {add_gather(graph_, packed(node.inputs[0]), firsts, 0)},
              {{"dims", graph_.type(result).dims}},
              node.outputs};
    } else {
      for (ValueId& input : node.inputs) {
        if (is_packed(input))
          input =
              add_unpack_tokens(graph_, packed(input), index_.positions, graph_.type(input).dims);
      }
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
    node.inputs = std::move(replacement.inputs);
    node.attributes = std::move(replacement.attributes);
    node.set("padded_keys", Dims{grid_.length()});
  }

  ValueId packed(ValueId value) {
    if (!packed_.contains(value)) {
      const Dims flat{grid_.rows() * grid_.length(), graph_.type(value).dims[2]};
      packed_[value] = add_gather(graph_, add_reshape(graph_, value, flat), index_.positions, 0);
    }
    return packed_[value];
  }

  Graph& graph_;
  const TokenGrid& grid_;
  const PackingPlan& plan_;
  TokenIndex index_;
  std::map<ValueId, ValueId> packed_;
};

}  // namespace

void zero_masked_tokens(Graph& graph) {
  const auto grid = find_grid(graph);
  if (!grid) return;
  std::map<ValueId, ValueId> bias_behind;  // For the values that hold an encoder's tokens.
  // What the model itself puts at masked positions, such as -1e9 for a logit, must stay.
  std::set<ValueId> sees_mask = find_mask_values(graph, *grid);
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    if (grid->is_masked_attention(node) && is_self_attention(graph, uses, node))
      bias_behind[node.outputs[0]] = *bias_of(node);
    if (!grid->is_token_wise(node)) continue;
    for (const ValueId input : node.inputs) {
      if (bias_behind.contains(input)) bias_behind.emplace(node.outputs[0], bias_behind[input]);
      if (sees_mask.contains(input)) sees_mask.insert(node.outputs[0]);
    }
  }

  for (Output& output : graph.outputs) {
    if (!bias_behind.contains(output.value) || sees_mask.contains(output.value) ||
        !is_float(graph.type(output.value).dtype))
      continue;
    output.value = add_zeroed(graph, add_visible(graph, bias_behind[output.value]), output.value);
    if (!output.on_request)
      graph.facts.push_back({"masked tokens",
                             fmt::format("output '{}' is zero at masked positions", output.name),
                             true});
  }
  Rewriter::apply(graph, [&](Rewriter& rewriter, const Node& node) -> std::optional<ValueId> {
    const auto operation = as_single_operation(graph, node);
    if (!operation || operation->op != ScalarOp::Multiply || node.inputs.size() != 2)
      return std::nullopt;
    const size_t side = bias_behind.contains(node.inputs[0]) ? 0 : 1;
    const ValueId factor = node.inputs[1 - side];
    if (!bias_behind.contains(node.inputs[side]) || bias_behind.contains(factor) ||
        !grid->is_mask(factor))
      return std::nullopt;
    std::vector<ValueId> inputs = node.inputs;
    inputs[side] = add_zeroed(graph, add_cast(graph, factor, DType::Bool), inputs[side]);
    return rewriter.repeat(node, inputs);
  });
}

std::optional<TokenSymbol> pack_tokens(Graph& graph) {
  const auto grid = find_grid(graph);
  if (!grid) return std::nullopt;
  const PackingPlan plan = plan_packing(graph, *grid);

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
      std::ranges::any_of(plan.selectors, is_waiting))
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
