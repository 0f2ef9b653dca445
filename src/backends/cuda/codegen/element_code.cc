// Readers for the operators that compute or move one element at a time.

#include <algorithm>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/source_text.h"
#include "ops/movement.h"
#include "ops/strides.h"

namespace tael::cuda {
namespace {

Access map_access(const Graph& graph, const Node& node, int input) {
  const bool broadcasts =
      product(graph.type(node.inputs[input]).dims) != product(graph.type(node.outputs[0]).dims);
  return broadcasts ? Access::Repeatedly : Access::Once;
}

std::string map_element(KernelWriter& writer, const Node& node) {
  const TensorType& output = writer.graph().type(node.outputs[0]);
  std::string text;
  std::vector<std::string> inputs;
  for (const ValueId input : node.inputs) {
    const Dims strides = broadcast_strides(writer.graph().type(input).dims, output.rank());
    const std::string read = writer.reader(input);
    inputs.push_back(fmt::format("x{}", inputs.size()));
    text += fmt::format("const auto {} = {}({});\n", inputs.back(), read,
                        writer.strided(output.dims, strides, "i"));
  }
  return text + formula_text(node.get<Formula>("formula"), inputs);
}

int64_t map_cost(const Graph& /*graph*/, const Node& node) {
  return formula_cost(node.get<Formula>("formula"));
}

std::string reshape_element(KernelWriter& writer, const Node& node) {
  return fmt::format("return {}(i);", writer.reader(node.inputs[0]));
}

std::string view_element(KernelWriter& writer, const Node& node) {
  const StridedView view = *strided_view(writer.graph(), node);
  const std::string read = writer.reader(node.inputs[0]);
  const std::string start = view.offset == 0 ? "" : writer.extent(view.offset) + " + ";
  return fmt::format("return {}({}{});", read, start,
                     writer.strided(writer.graph().type(node.outputs[0]).dims, view.strides, "i"));
}

// Finds the part that holds `at` by halving, as there may be hundreds.
std::string choose_part(KernelWriter& writer, std::span<const ValueId> parts,
                        std::span<const Dim> starts, bool in_fours) {
  if (parts.size() == 1) {
    const std::string read = writer.reader(parts[0]);
    const std::string size = writer.extent(starts[1] - starts[0]);
    const std::string place = fmt::format("outer * {} + (at - {})", size, writer.extent(starts[0]));
    return in_fours ? fmt::format("return read_four({}, {});", read, place)
                    : fmt::format("return {}({});", read, place);
  }
  const size_t half = parts.size() / 2;
  const std::string middle = writer.extent(starts[half]);
  const std::string low = choose_part(writer, parts.first(half), starts, in_fours);
  const std::string high = choose_part(writer, parts.subspan(half), starts.subspan(half), in_fours);
  return fmt::format("if (at < {}) {{ {} }}\n{}", middle, low, high);
}

template <bool kInFours>
std::string concat_element(KernelWriter& writer, const Node& node) {
  const int64_t axis = node.get<int64_t>("axis");
  Dims starts{0};
  for (const ValueId part : node.inputs) {
    starts.push_back(starts.back() +
                     product(std::span(writer.graph().type(part).dims).subspan(axis)));
  }
  const auto splits_four = [](const Dim& start) {
    return !start.is_constant() || start.constant() % 4 != 0;
  };
  if (kInFours && std::ranges::any_of(starts, splits_four)) return {};
  const std::string size = writer.extent(starts.back());
  return fmt::format("const Index outer = i / {0};\nconst Index at = i % {0};\n{1}", size,
                     choose_part(writer, node.inputs, starts, kInFours));
}

int64_t concat_cost(const Graph& /*graph*/, const Node& node) {
  return 3 * std::ssize(node.inputs);
}

std::string range_element(KernelWriter& writer, const Node& node) {
  const std::string start = writer.signed_extent(node.get<Dims>("range")[0]);
  return fmt::format("return math::add({}, math::multiply<long long>(i, {}));", start,
                     literal_text(DType::I64, node.get<int64_t>("step")));
}

}  // namespace

const Operator kMapCode{
    .name = "Map", .access = map_access, .element = map_element, .element_cost = map_cost};
const Operator kReshapeCode{.name = "Reshape", .element = reshape_element};
const Operator kTransposeCode{.name = "Transpose", .element = view_element};
const Operator kSliceCode{
    .name = "Slice", .access = always<Access::Sparsely>, .element = view_element};
const Operator kExpandCode{
    .name = "Expand", .access = always<Access::Repeatedly>, .element = view_element};
const Operator kConcatCode{.name = "Concat",
                           .element = concat_element<false>,
                           .element_cost = concat_cost,
                           .four_elements = concat_element<true>};
const Operator kRangeCode{.name = "Range", .element = range_element};

}  // namespace tael::cuda
