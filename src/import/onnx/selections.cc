#include "import/onnx/selections.h"

#include <algorithm>

#include "import/onnx/constants.h"
#include "import/onnx/operators.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael::onnx {
namespace {

constexpr size_t kMostSelections = 128;
constexpr int kDeepestComparison = 6;

Operand without_reshape(Operand x) {
  const std::optional<Node> node = x.made_by(kReshape);
  return node ? Operand(x.builder(), node->inputs[0]) : x;
}

// Whether two values are computed alike. An exporter may write a mask out once for each use.
bool computed_alike(Operand a, Operand b, int depth = 0) {
  if (a.id() == b.id()) return true;
  if (a.dtype() != b.dtype() || a.dims() != b.dims() || depth > kDeepestComparison) return false;
  if (a.constant() && b.constant())
    return a.constant()->buffer().text() == b.constant()->buffer().text();
  const Node* first = a.builder().producer(a.id());
  const Node* second = a.builder().producer(b.id());
  const auto same_attribute = [](const Attribute& x, const Attribute& y) {
    return x.value == y.value;
  };
  const auto same_input = [&](ValueId x, ValueId y) {
    return computed_alike({a.builder(), x}, {a.builder(), y}, depth + 1);
  };
  return first != nullptr && second != nullptr && first->op == second->op &&
         first->outputs.size() == 1 &&
         std::ranges::equal(first->attributes, second->attributes, same_attribute) &&
         std::ranges::equal(first->inputs, second->inputs, same_input);
}

std::optional<size_t> find_selection(Operand mask) {
  const std::vector<Selection>& known = mask.builder().meanings().selections;
  for (size_t at = 0; at < known.size(); ++at) {
    if (computed_alike(without_reshape({mask.builder(), known[at].mask}), without_reshape(mask)))
      return at;
  }
  return std::nullopt;
}

size_t select_by(Operand mask) {
  if (const std::optional<size_t> known = find_selection(mask)) return *known;
  Graph& graph = mask.graph();
  std::vector<Selection>& selections = mask.builder().meanings().selections;
  refuse_if(selections.size() == kMostSelections, fmt::format("over {} masks", kMostSelections));
  const ValueId flat = flatten_from(mask, 0).id();
  const auto symbol = static_cast<int>(graph.symbols.size());
  graph.symbols.push_back(fmt::format("selected_{}", selections.size() + 1));
  selections.push_back({flat, graph.add_value({DType::I64, {Dim::symbol(symbol)}}), symbol});
  return selections.size() - 1;
}

// Where a mask is true, counted through all its elements.
Operand true_positions(Operand mask) {
  Builder& builder = mask.builder();
  // Early opsets have no Range, and PyTorch writes arange(n) as the NonZero of n ones.
  if (const std::optional<Ramp> ramp = builder.symbolic().ramp(mask.id());
      ramp && ramp->offset == 1 && ramp->strides == Dims(mask.rank()))
    return builder.range(0, product(mask.dims()));
  if (!mask.constant()) {
    const size_t selection = select_by(mask);
    return {builder, builder.meanings().selections[selection].positions};
  }
  const std::vector<int64_t> flags = to_integers(*mask.constant());
  std::vector<int64_t> found;
  for (int64_t at = 0; at < std::ssize(flags); ++at)
    if (flags[at] != 0) found.push_back(at);
  return builder.integers(found);
}

Operand non_zero(const Layer& layer) {
  Builder& builder = layer.builder();
  const Operand mask = cast(layer.input(0), DType::Bool);
  refuse_if(mask.rank() == 0, "a scalar");
  // In x[rows] = y, the mask is repeated over the axes of each row.
  int leading = mask.rank();
  const Operand source = unexpanded(mask);
  while (leading > 1 && source.dim(leading - 1) == 1) --leading;
  const Dims outer = part(mask.dims(), 0, leading);
  const Dim block = product(part(mask.dims(), leading, mask.rank()));
  const Operand blocks =
      true_positions(expand(reshape(source, part(source.dims(), 0, leading)), outer));

  Operand rest = blocks;
  if (block != 1)
    rest =
        flatten_from(unsqueeze(blocks, {1}) * builder.extent(block) + builder.range(0, block), 0);
  Operands coordinates;
  for (int axis = mask.rank() - 1; axis > 0; --axis) {
    const Operand extent = builder.extent(mask.dim(axis));
    coordinates.push_back(rest - rest / extent * extent);
    rest = rest / extent;
  }
  coordinates.push_back(rest);
  std::ranges::reverse(coordinates);
  const Operand result = stack(coordinates, 0);

  const std::vector<Selection>& selections = builder.meanings().selections;
  const auto own = std::ranges::find(selections, blocks.id(), &Selection::positions);
  if (own != selections.end()) {
    builder.meanings().coordinates[result.id()] = {static_cast<size_t>(own - selections.begin()),
                                                   mask.dims()};
  }
  return result;
}

Operand compress(const Layer& layer) {
  const Operand x = layer.has("axis") ? layer.input(0) : flatten_from(layer.input(0), 0);
  const int64_t axis = layer.integer("axis", 0);
  const Operand mask = layer.input(1);
  expect_rank(mask, 1, "the condition");
  return gather(slice(x, axis, 0, mask.dim(0)), true_positions(cast(mask, DType::Bool)), axis);
}

}  // namespace

std::optional<SelectedRows> as_selected_rows(Operand x, Operand indices) {
  Builder& builder = x.builder();
  const std::optional<Node> node = indices.made_by(kTranspose);
  const auto& known = builder.meanings().coordinates;
  const auto found = node ? known.find(node->inputs[0]) : known.end();
  if (found == known.end()) return std::nullopt;
  const Dims& dims = found->second.dims;
  if (std::ssize(dims) > x.rank() || part(x.dims(), 0, static_cast<int>(dims.size())) != dims)
    return std::nullopt;
  const Selection selection = builder.meanings().selections[found->second.selection];
  const Dim candidates = builder.graph().type(selection.mask).dims[0];
  const std::optional<Dim> each = product(x.dims()).divided_by(candidates);
  if (!each) return std::nullopt;
  return SelectedRows{reshape(x, {candidates, *each}), {builder, selection.positions}};
}

std::optional<Dim> selected_count(Operand ones) {
  const std::optional<Node> node = ones.made_by(kMap);
  if (!node || ones.dtype() != DType::I64) return std::nullopt;
  const auto& terms = node->get<Formula>("formula").terms;
  if (terms.size() != 2 || terms[0].dtype != DType::Bool || terms[1].op != ScalarOp::Cast)
    return std::nullopt;
  const std::optional<size_t> found = find_selection({ones.builder(), node->inputs[0]});
  if (!found) return std::nullopt;
  return Dim::symbol(ones.builder().meanings().selections[*found].symbol);
}

std::span<const Operator> selection_operators() {
  constexpr std::string_view kInner = "What it selects must be [combined again](#masks-and-graphs)";
  static const Operator kOperators[] = {
      {"Compress", compress, "axis", kInner},
      {"NonZero", non_zero, "", kInner},
  };
  return kOperators;
}

}  // namespace tael::onnx
