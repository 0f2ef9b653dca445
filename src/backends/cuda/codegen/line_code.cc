// Code for the operators that work along one axis.

#include <array>
#include <bit>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/rounding.h"
#include "backends/cuda/codegen/source_text.h"
#include "base/arithmetic.h"
#include "base/strings.h"
#include "ops/reduce.h"

namespace tael::cuda {
namespace {

constexpr int kLineThreads = 128;
constexpr int64_t kLongestHeldLine = 32 * kWarpSize;

// Reduces `extent` elements with call(identity, combine), where `call` has a {} for each.
std::string reduction_text(const Graph& graph, const Node& node, std::string_view call,
                           std::string_view extent) {
  const DType dtype = graph.type(node.inputs[0]).dtype;
  const Reduction reduction = reduction_of(node);
  const std::string text = fmt::format(fmt::runtime(call), identity_text(dtype, reduction),
                                       combine_text(dtype, reduction));
  if (reduction != Reduction::Mean) return fmt::format("return {};", text);
  return fmt::format("return math::divide({}, static_cast<{}>({}));", text, type_text(dtype),
                     extent);
}

// Statements that name the reduced axis's `extent`, and the `line` that gives element i.
std::string line_text(KernelWriter& writer, const Node& node) {
  writer.include("elements.cuh");
  const std::span<const Dim> dims = writer.graph().type(node.inputs[0]).dims;
  const int64_t axis = node.get<int64_t>("axis");
  const std::string read = writer.reader(node.inputs[0]);
  const std::string extent = writer.extent(dims[axis]);
  return fmt::format(
      "const Index extent = {};\nconst auto line = line_through({}, extent, {}, i);\n", extent,
      read, writer.extent(product(dims.subspan(axis + 1))));
}

std::string chain_element(KernelWriter& writer, const Node& node) {
  constexpr int64_t kMostUnrolledCost = 64;
  const Schedule& schedule = writer.setting().schedule;
  const Node* source = schedule.inlined(node.inputs[0]);
  const bool unrolls = !writer.whole_model() &&
                       (source == nullptr || schedule.element_cost(*source) <= kMostUnrolledCost);
  return line_text(writer, node) +
         reduction_text(writer.graph(), node,
                        fmt::format("chain<{}>({{}}, line, extent, {{}})", unrolls ? 32 : 1),
                        "extent");
}

// Where the results are few, one thread would take too long over each.
std::optional<StepCode> chains_step(KernelWriter& writer, const Node& node) {
  constexpr int64_t kResults = 8;  // Of a block.
  constexpr int64_t kLeastExtent = 16;
  const Graph& graph = writer.graph();
  const TensorType& x = graph.type(node.inputs[0]);
  const int64_t axis = node.get<int64_t>("axis");
  const int64_t blocks =
      ceil_div(writer.expected(product(graph.type(node.outputs[0]).dims)), kResults);
  if (writer.whole_model() || writer.expected(x.dims[axis]) < kLeastExtent ||
      blocks > kDefaultResidentBlocks * writer.setting().target.multiprocessors)
    return writer.store_elements(node);

  writer.include("lines.cuh");
  const std::string extent = writer.extent(x.dims[axis]);
  const std::string arguments = join(std::array{
      writer.elements(node.outputs[0]), extent,
      writer.extent(product(std::span(x.dims).subspan(axis + 1))), writer.reader(node.inputs[0]),
      identity_text(x.dtype, reduction_of(node)), combine_text(x.dtype, reduction_of(node)),
      writer.lambda("finish", "(auto total)", reduction_text(graph, node, "total", extent)),
      writer.put(node.outputs[0])});
  return StepCode{
      .kernel = "reduce",
      .run = fmt::format("reduce_few_chains<{}>(blocks, {}, scratch);", kResults, arguments),
      .scratch_bytes = byte_size(x.dtype, {kResults, kDefaultThreads}),
      .cycles = writer.cycles_for(0) + 5 * static_cast<double>(writer.expected(x.dims[axis])),
      .blocks = blocks};
}

std::string arg_reduce_element(KernelWriter& writer, const Node& node) {
  return line_text(writer, node) + fmt::format("return find_extreme<{}, {}>(line, extent);",
                                               reduction_of(node) == Reduction::Max,
                                               node.get<int64_t>("last") != 0);
}

int64_t chain_cost(const Graph& graph, const Node& node) {
  const Dim& extent = graph.type(node.inputs[0]).dims[node.get<int64_t>("axis")];
  return 8 * (extent.is_constant() ? std::min<int64_t>(extent.constant(), 1 << 20) : 64);
}

// A step that gives each line of the first input to a warp, or a short one to a part of a warp.
// `call` has a {} for those lanes. It takes the Share, the number of lines, their length and the
// reader, and then `rest` and the output.
StepCode line_step(KernelWriter& writer, const Node& node, std::string kernel,
                   std::string_view call, std::string_view rest) {
  writer.include("lines.cuh");
  const std::span<const Dim> dims = writer.graph().type(node.inputs[0]).dims;
  const Dim lines = product(dims.first(dims.size() - 1));
  const std::string read = writer.reader(node.inputs[0]);
  const std::string count = writer.extent(lines);
  const std::string extent = writer.extent(dims.back());
  const int64_t longest = dims.back().is_constant() ? dims.back().constant() : kWarpSize;
  const auto lanes =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min<int64_t>(longest, kWarpSize)));
  const double padded = static_cast<double>(writer.expected(lines)) *
                        static_cast<double>(round_up(writer.expected(dims.back()), lanes));
  return {
      .kernel = std::move(kernel),
      .run = fmt::format("{}({}, {}, {}, {}, {}{});", fmt::format(fmt::runtime(call), lanes),
                         writer.share(), count, extent, read, rest, writer.put(node.outputs[0])),
      .cycles = writer.cycles_for(30 * padded),
      .blocks = ceil_div(writer.expected(lines), kLineThreads / lanes),
      .threads = kLineThreads};
}

// How many of a line's elements each lane keeps in registers.
int64_t held_elements(const Graph& graph, const Node& node) {
  const Dim& extent = graph.type(node.inputs[0]).dims.back();
  const bool fits = extent.is_constant() && extent.constant() <= kLongestHeldLine;
  return fits ? ceil_div(extent.constant(), kWarpSize) : 0;
}

Access rescale_access(const Graph& graph, const Node& node, int input) {
  return input == 0 && held_elements(graph, node) > 0 ? Access::InLines : Access::Repeatedly;
}

bool reduces_lines(const Graph& graph, const Node& node) {
  return node.get<int64_t>("axis") + 1 == graph.type(node.inputs[0]).rank() &&
         reduction_of(node) != Reduction::Product;
}

std::optional<StepCode> reduce_step(KernelWriter& writer, const Node& node) {
  const std::string extent = writer.extent(writer.graph().type(node.inputs[0]).dims.back());
  const std::string reduce =
      writer.lambda("reduce", "(const auto& line)",
                    reduction_text(writer.graph(), node, "line.fold({}, {})", extent));
  return line_step(writer, node, "reduce", "reduce_lines<{}>", reduce + ", ");
}

std::optional<StepCode> softmax_step(KernelWriter& writer, const Node& node) {
  return line_step(writer, node, "softmax",
                   fmt::format("softmax<{{}}, {}>", held_elements(writer.graph(), node)), "");
}

// How many warps share each line in layer_norm_by_teams, or 0 where that does not suit.
int64_t team_warps(const KernelWriter& writer, const Node& norm, int64_t lines) {
  constexpr int64_t kWarpsToFill = 8;  // Of a multiprocessor.
  const TensorType& x = writer.graph().type(norm.inputs[0]);
  if (!writer.in_arena(norm.inputs[0]) || x.dtype != DType::F32 ||
      held_elements(writer.graph(), norm) < 2 || x.dims.back().constant() % 4 != 0 ||
      writer.graph().constant(norm.inputs[1]) == nullptr ||
      writer.graph().constant(norm.inputs[2]) == nullptr)
    return 0;
  const int64_t parts = ceil_div(x.dims.back().constant(), 4 * kWarpSize);
  const int64_t spare = kWarpsToFill * writer.setting().target.multiprocessors / lines;
  return spare == 0 ? 0 : ceil_div(parts, ceil_div(parts, spare));
}

std::optional<StepCode> layer_norm_step(KernelWriter& writer, const Node& node) {
  const std::string scale = writer.reader(node.inputs[1]);
  const std::string shift = writer.reader(node.inputs[2]);
  const std::string epsilon =
      float_text(writer.graph().type(node.inputs[0]).dtype, node.get<double>("epsilon"));
  const std::span<const Dim> dims = writer.graph().type(node.inputs[0]).dims;
  const Dim lines = product(dims.first(dims.size() - 1));
  if (const int64_t warps = team_warps(writer, node, writer.expected(lines))) {
    writer.include("lines.cuh");
    const std::string arguments =
        join(std::array{writer.extent(lines), writer.dense(node.inputs[0]), scale, shift, epsilon,
                        writer.put(node.outputs[0])});
    return StepCode{.kernel = "layer_norm",
                    .run = fmt::format("layer_norm_by_teams<{}, {}>(blocks, {}, await_inputs);",
                                       dims.back().constant(), warps, arguments),
                    .cycles = writer.cycles_for(0),
                    .awaits_inputs = true,
                    .blocks = ceil_div(writer.expected(lines) * warps, kLineThreads / kWarpSize),
                    .threads = kLineThreads};
  }
  return line_step(writer, node, "layer_norm",
                   fmt::format("layer_norm<{{}}, {}>", held_elements(writer.graph(), node)),
                   fmt::format("{}, {}, {}, ", scale, shift, epsilon));
}

std::optional<StepCode> round_rows_step(KernelWriter& writer, const Node& node) {
  const std::string gains = writer.dense(node.inputs[1]);
  const std::string offsets = writer.dense(node.inputs[2]);
  return line_step(writer, node, "round_rows",
                   fmt::format("round_rows<{{}}, {}, {}>", held_elements(writer.graph(), node),
                               node.get<int64_t>("per_row") != 0),
                   fmt::format("{}, {}, {}, ", gains, offsets, writer.dense(node.outputs[1])));
}

std::optional<StepCode> top_step(KernelWriter& writer, const Node& node) {
  writer.include("ordering.cuh");
  const std::string count = writer.extent(writer.graph().type(node.outputs[0]).dims.back());
  return line_step(writer, node, "top",
                   fmt::format("top_of_lines<{{}}, {}>", node.get<int64_t>("largest") != 0),
                   fmt::format("{}, {}, ", count, writer.dense(node.outputs[1])));
}

std::optional<StepCode> sort_step(KernelWriter& writer, const Node& node) {
  return line_step(writer, node, "sort", "sort_lines<{}>", "");
}

}  // namespace

const Operator kRoundRowsCode{
    .name = kRoundRows, .access = rescale_access, .step = round_rows_step};
const Operator kSortCode{
    .name = "Sort", .puts = true, .access = always<Access::Repeatedly>, .step = sort_step};
const Operator kTopCode{
    .name = "Top", .puts = true, .access = always<Access::Repeatedly>, .step = top_step};
const Operator kReduceLinesCode{
    .name = "Reduce", .puts = true, .is_supported = reduces_lines, .step = reduce_step};
const Operator kReduceChainsCode{
    .name = "Reduce", .element = chain_element, .element_cost = chain_cost, .step = chains_step};
const Operator kArgReduceCode{
    .name = "ArgReduce", .element = arg_reduce_element, .element_cost = chain_cost};
const Operator kSoftmaxCode{
    .name = "Softmax", .puts = true, .access = rescale_access, .step = softmax_step};
const Operator kLayerNormCode{
    .name = "LayerNorm", .puts = true, .access = rescale_access, .step = layer_norm_step};

}  // namespace tael::cuda
