#include "compiler/padding.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "compiler/scalar_folding.h"
#include "compiler/token_packing.h"
#include "ops/attention.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/reduce.h"

namespace tael {
namespace {

// What every padded position of a value holds, as a Formula's constants are kept. Empty if unknown.
using Filler = std::optional<uint64_t>;

// The one symbol that the inputs have beside the batch.
std::optional<int> find_length_symbol(const Graph& graph) {
  std::optional<int> length;
  for (const Input& input : graph.inputs) {
    for (const Dim& dim : std::span(graph.type(input.value).dims).subspan(1)) {
      if (dim.is_constant()) continue;
      const int symbol = dim.terms()[0].factors[0].symbol;
      if (length.value_or(symbol) != symbol) return std::nullopt;
      length = symbol;
    }
  }
  return length;
}

Filler filler_of_operation(const Formula& formula, Formula::Term term,
                           const std::vector<Filler>& earlier) {
  const auto operand = [&](int index) { return earlier[term.args[index]]; };
  if (term.op == ScalarOp::Select && operand(0)) return operand(*operand(0) != 0 ? 1 : 2);
  if (term.op == ScalarOp::And && (operand(0) == 0 || operand(1) == 0)) return 0;
  std::vector<uint64_t> operands;
  for (int index = 0; index < info(term.op).arity; ++index) {
    if (!operand(index)) return std::nullopt;
    operands.push_back(*operand(index));
  }
  return fold_term(formula, term, operands);
}

// Follows the length through a graph. It holds of each value so far that padding the inputs leaves
// it as it was, but for positions after its end along one axis.
class PaddingProof {
 public:
  PaddingProof(const Graph& graph, int length)
      : graph_(graph), length_(length), fillers_(graph.values.size()) {}

  bool holds() {
    for (const Input& input : graph_.inputs) {
      if (!has_plain_length(input.value) || graph_.type(input.value).dtype == DType::String)
        return false;
      if (axis_of(input.value)) fillers_[input.value] = 0;
    }
    return std::ranges::all_of(graph_.nodes, [&](const Node& node) { return follow(node); });
  }

 private:
  bool varies(const Dim& dim) const { return dim.mentions(length_); }

  // A slice of a table of positions has the lesser of the length and the table's size.
  bool is_length(const Dim& dim) const {
    const Dim length = Dim::symbol(length_);
    if (dim == length) return true;
    const auto is_capped = [&](const Dim& cap) { return !varies(cap) && dim == min(length, cap); };
    return dim.terms().size() == 1 &&
           std::ranges::any_of(dim.terms()[0].factors[0].operands, is_capped);
  }

  std::optional<int> axis_of(ValueId value) const {
    const Dims& dims = graph_.type(value).dims;
    const auto found = std::ranges::find_if(dims, [&](const Dim& dim) { return varies(dim); });
    return found == dims.end() ? std::nullopt : std::optional<int>(found - dims.begin());
  }

  bool has_plain_length(ValueId value) const {
    const Dims& dims = graph_.type(value).dims;
    const auto count = std::ranges::count_if(dims, [&](const Dim& dim) { return varies(dim); });
    return count == 0 || (count == 1 && is_length(dims[*axis_of(value)]));
  }

  bool follow(const Node& node) {
    if (!std::ranges::all_of(node.outputs, [&](ValueId id) { return has_plain_length(id); }))
      return false;
    if (node.op == kReshape.name) return follow_reshape(node);
    if (node.op == kRange.name) return !varies(node.get<Dims>("range")[0]);
    if (node.op == kSlice.name) return follow_slice(node);
    if (node.op == kAttention.name) return masks_padded_keys(node);
    if (node.op == kReduce.name && axis_of(node.inputs[0]) == node.get<int64_t>("axis"))
      return reduction_of(node) == Reduction::Sum && fillers_[node.inputs[0]] == 0;

    if (node.op == kMap.name) fillers_[node.outputs[0]] = filler_of_map(node);
    if (node.op == kExpand.name || node.op == kTranspose.name)
      fillers_[node.outputs[0]] = fillers_[node.inputs[0]];
    return (node.op == kExpand.name || !computes_with_length(node)) && keeps_positions_apart(node);
  }

  bool follow_reshape(const Node& node) {
    const auto elements_of_a_position = [&](ValueId value) -> std::optional<Dim> {
      const std::optional<int> axis = axis_of(value);
      if (!axis) return std::nullopt;
      return product(std::span(graph_.type(value).dims).subspan(*axis + 1));
    };
    fillers_[node.outputs[0]] = fillers_[node.inputs[0]];
    return elements_of_a_position(node.inputs[0]) == elements_of_a_position(node.outputs[0]);
  }

  // From a fixed start it takes positions that each row has itself, or else a call's own
  // requirements would have refused that row.
  bool follow_slice(const Node& node) {
    if (axis_of(node.inputs[0]) != node.get<int64_t>("axis"))
      fillers_[node.outputs[0]] = fillers_[node.inputs[0]];
    return !varies(node.get<Dims>("range")[0]);
  }

  bool masks_padded_keys(const Node& node) const {
    const AttentionInputs inputs = attention_inputs(node);
    if (computes_with_length(node)) return false;
    if (!axis_of(inputs.keys) && !axis_of(inputs.values)) return keeps_positions_apart(node);
    const auto runs_along_tokens = [&](ValueId id) {
      return id == inputs.score_bias ? axis_of(id) == 3 : axis_of(id).value_or(1) == 1;
    };
    return inputs.bias && fillers_[*inputs.bias] &&
           std::bit_cast<float>(static_cast<uint32_t>(*fillers_[*inputs.bias])) <= kMaskedBias &&
           std::ranges::all_of(node.inputs, runs_along_tokens);
  }

  bool computes_with_length(const Node& node) const {
    return std::ranges::any_of(node.attributes, [&](const Attribute& attribute) {
      const auto* dims = std::get_if<Dims>(&attribute.value);
      return dims != nullptr && std::ranges::any_of(*dims, [&](const Dim& d) { return varies(d); });
    });
  }

  bool keeps_positions_apart(const Node& node) const {
    const auto carry_axis = find_op(node.op).carry_axis;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const std::optional<int> from = axis_of(node.inputs[input]);
      for (int output = 0; from && output < std::ssize(node.outputs); ++output) {
        const std::optional<int> to = axis_of(node.outputs[output]);
        if (!to || carry_axis == nullptr || carry_axis(graph_, node, input, *from, output) != to)
          return false;
      }
    }
    return true;
  }

  Filler filler_of_operand(ValueId value) const {
    const Tensor* constant = graph_.constant(value);
    if (constant == nullptr || constant->shape().elements() != 1) return fillers_[value];
    uint64_t bits = 0;
    std::memcpy(&bits, constant->view().data, element_size(constant->dtype()));
    return bits;
  }

  Filler filler_of_map(const Node& node) const {
    const auto& formula = node.get<Formula>("formula");
    std::vector<Filler> fillers;
    for (const Formula::Term& term : formula.terms) {
      if (term.op == ScalarOp::Input)
        fillers.push_back(filler_of_operand(node.inputs[term.args[0]]));
      else if (term.op == ScalarOp::Constant)
        fillers.emplace_back(term.bits);
      else
        fillers.push_back(filler_of_operation(formula, term, fillers));
    }
    return fillers.back();
  }

  const Graph& graph_;
  int length_;
  std::vector<Filler> fillers_;  // By value.
};

}  // namespace

bool ignores_padding(const Graph& graph) {
  const std::optional<int> length = find_length_symbol(graph);
  return length && PaddingProof(graph, *length).holds();
}

bool skips_padding(Graph graph) {
  const std::optional<int> length = find_length_symbol(graph);
  if (!length || !pack_tokens(graph)) return false;
  return std::ranges::none_of(graph.nodes, [&](const Node& node) {
    return (node.op == kLinear.name || node.op == kMatMul.name) &&
           product(graph.type(node.outputs[0]).dims).mentions(*length);
  });
}

}  // namespace tael
