// Readers for the operators that look something up, or that may fail a row.

#include <algorithm>

#include "backends/cuda/codegen/kernel_writer.h"
#include "ops/recurrent.h"

namespace tael::cuda {
namespace {

Access table_access(const Graph& /*graph*/, const Node& /*node*/, int input) {
  return input == 0 ? Access::Partly : Access::Repeatedly;
}

// A few positions of an axis, such as the last token of a text, need not have the rest computed.
Access picked_access(const Graph& graph, const Node& node, int input) {
  if (input != 0) return Access::Repeatedly;
  const Dims& table = graph.type(node.inputs[0]).dims;
  const Dims& indices = graph.type(node.inputs[1]).dims;
  const int64_t axis = node.get<int64_t>("axis");
  const Dim count = node.op == kPickCode.name ? indices[axis] : product(indices);
  const bool is_few = count.is_constant() &&
                      count.constant() <= (table[axis].is_constant() ? table[axis].constant() : 1);
  return is_few ? Access::Sparsely : Access::Partly;
}

int64_t index_cost(const Graph& /*graph*/, const Node& /*node*/) { return 4; }

// Reads the table, seen as [outer, extent, inner], at the index that the expression `at` numbers.
// The output is [outer, count, inner].
std::string indexed_element(KernelWriter& writer, const Node& node, const Dim& count,
                            std::string_view at) {
  writer.include("elements.cuh");
  const std::span<const Dim> dims = writer.graph().type(node.inputs[0]).dims;
  const int64_t axis = node.get<int64_t>("axis");
  const std::string table = writer.reader(node.inputs[0]);
  const std::string indices = writer.reader(node.inputs[1]);

  std::string text = fmt::format("const Index extent = {};\n", writer.extent(dims[axis]));
  text += fmt::format("const Index inner = {};\n", writer.extent(product(dims.subspan(axis + 1))));
  text += fmt::format("const Index count = {};\n", writer.extent(count));
  text += fmt::format("const Index at = {};\n", at);
  text += fmt::format("const Index index = resolve_index({}(at), extent);\n", indices);
  const char* outer = product(dims.first(axis)) == 1 ? "0" : "i / inner / count";
  const std::string element =
      fmt::format("{}(({} * extent + index) * inner + i % inner)", table, outer);
  if (!may_reject(writer.graph(), node)) return text + fmt::format("return {};", element);

  const std::string reject = writer.reject(node, 1, "at");
  if (writer.whole_model())
    return text +
           fmt::format("if (index == extent) {{ {} return {{}}; }}\nreturn {};", reject, element);
  // Failing a row here would keep a thread's loads from overlapping, so the step does that first.
  writer.check_each(product(writer.graph().type(node.inputs[1]).dims),
                    fmt::format("if (resolve_index({0}(at), {1}) == {1}) {2}", indices,
                                writer.extent(dims[axis]), reject));
  return text + fmt::format("return index == extent ? decltype({}(0)){{}} : {};", table, element);
}

std::string gather_element(KernelWriter& writer, const Node& node) {
  const Dim count = product(writer.graph().type(node.inputs[1]).dims);
  const bool leading = node.get<int64_t>("axis") == 0;
  return indexed_element(writer, node, count, leading ? "i / inner" : "i / inner % count");
}

std::string pick_element(KernelWriter& writer, const Node& node) {
  const Dim count = writer.graph().type(node.inputs[1]).dims[node.get<int64_t>("axis")];
  return indexed_element(writer, node, count, "i");
}

// With nothing to copy, no thread would look at the indices.
bool has_elements(const Graph& graph, const Node& node) {
  return product(graph.type(node.outputs[0]).dims) != 0;
}

std::string lookup_element(KernelWriter& writer, const Node& node) {
  writer.include("elements.cuh");
  const std::string x = writer.reader(node.inputs[0]);
  const std::string keys = writer.reader(node.inputs[1]);
  const std::string count = writer.elements(node.inputs[1]);
  std::string text = fmt::format("const Index found = find_key({}(i), {}, {});\n", x, keys, count);
  if (may_reject(writer.graph(), node))
    text +=
        fmt::format("if (found == {}) {{ {} return 0; }}\n", count, writer.reject(node, 0, "i"));
  return text + "return found;";
}

int64_t lookup_cost(const Graph& /*graph*/, const Node& /*node*/) { return 60; }

std::string reject_nan_element(KernelWriter& writer, const Node& node) {
  const std::string x = writer.reader(node.inputs[0]);
  return fmt::format("const auto x = {}(i);\nif (x == x) return x;\n{}\nreturn 0;", x,
                     writer.reject(node, 0, "i"));
}

std::string unpack_element(KernelWriter& writer, const Node& node) {
  writer.include("elements.cuh");
  const std::string x = writer.reader(node.inputs[0]);
  const std::string positions = writer.reader(node.inputs[1]);
  const std::string count = writer.elements(node.inputs[1]);
  return fmt::format(
      "const Index place = i / {0};\n"
      "const bool follows_no_padding = place < {2} && {1}(place) == place;\n"
      "const Index token = follows_no_padding ? place : find_key<long long>(place, {1}, {2});\n"
      "if (token == {2}) return {{}};\nreturn {3}(token * {0} + i % {0});",
      writer.extent(writer.graph().type(node.inputs[0]).dims[1]), positions, count, x);
}

bool indices_are_in_range(const Graph& graph, const Node& gather) {
  const Tensor* indices = graph.constant(gather.inputs[1]);
  const Dim& extent = graph.type(gather.inputs[0]).dims[gather.get<int64_t>("axis")];
  if (indices == nullptr || !extent.is_constant()) return false;
  const auto in_range = [&](int64_t index) {
    return index >= -extent.constant() && index < extent.constant();
  };
  return indices->dtype() == DType::I32 ? std::ranges::all_of(indices->values<int32_t>(), in_range)
                                        : std::ranges::all_of(indices->values<int64_t>(), in_range);
}

}  // namespace

bool may_reject(const Graph& graph, const Node& node) {
  if (node.op == kGatherCode.name) return !indices_are_in_range(graph, node);
  if (node.op == kLookupCode.name) return node.get<int64_t>("required") != 0;
  if (node.op == kRecurrentCode.name) return recurrent_inputs(node).lengths.has_value();
  return node.op != kRoundRowsCode.name && find_op(node.op).describe_fault != nullptr;
}

const Operator kGatherCode{.name = "Gather",
                           .is_supported = has_elements,
                           .access = picked_access,
                           .element = gather_element,
                           .element_cost = index_cost};
const Operator kRejectNanCode{
    .name = "RejectNan", .element = reject_nan_element, .element_cost = index_cost};
const Operator kUnpackTokensCode{.name = "UnpackTokens",
                                 .access = table_access,
                                 .element = unpack_element,
                                 .element_cost = lookup_cost};
const Operator kPickCode{
    .name = "Pick", .access = picked_access, .element = pick_element, .element_cost = index_cost};
const Operator kLookupCode{
    .name = "Lookup", .element = lookup_element, .element_cost = lookup_cost};

}  // namespace tael::cuda
