// Code for the running totals and the scattering of kernels/ordering.cuh.

#include <array>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/source_text.h"
#include "base/arithmetic.h"
#include "base/strings.h"
#include "ops/scatter.h"

namespace tael::cuda {
namespace {

// The outer, own and inner extents of one of the node's inputs, around its axis.
std::array<Dim, 3> split_input(const Graph& graph, const Node& node, int input) {
  const std::span<const Dim> dims = graph.type(node.inputs[input]).dims;
  const int64_t axis = node.get<int64_t>("axis");
  return {product(dims.first(axis)), dims[axis], product(dims.subspan(axis + 1))};
}

std::string split_text(KernelWriter& writer, const std::array<Dim, 3>& split) {
  return fmt::format(
      "AxisSplit{{{}}}",
      join(std::array{writer.extent(split[0]), writer.extent(split[1]), writer.extent(split[2])}));
}

std::optional<StepCode> accumulate_step(KernelWriter& writer, const Node& node) {
  writer.include("ordering.cuh");
  const DType dtype = writer.graph().type(node.inputs[0]).dtype;
  const auto split = split_input(writer.graph(), node, 0);
  const std::string arguments =
      join(std::array{split_text(writer, split), writer.reader(node.inputs[0]),
                      identity_text(dtype, reduction_of(node)),
                      combine_text(dtype, reduction_of(node)), writer.put(node.outputs[0])});
  return StepCode{
      .kernel = "accumulate",
      .run = fmt::format("accumulate<{}>({}, {});", type_text(dtype), writer.share(), arguments),
      .cycles = writer.cycles_for(8 * static_cast<double>(writer.expected(product(split)))) +
                8 * static_cast<double>(writer.expected(split[1])),
      .blocks = ceil_div(writer.expected(split[0] * split[2]), kDefaultThreads)};
}

std::string merge_text(DType dtype, Merge merge) {
  switch (merge) {
    case Merge::Add: return combine_text(dtype, Reduction::Sum);
    case Merge::Multiply: return combine_text(dtype, Reduction::Product);
    case Merge::Min: return combine_text(dtype, Reduction::Min);
    case Merge::Max: return combine_text(dtype, Reduction::Max);
    default: return "[](auto, auto update) { return update; }";
  }
}

std::optional<StepCode> scatter_step(KernelWriter& writer, const Node& node) {
  if (writer.whole_model()) return std::nullopt;
  writer.include("ordering.cuh");
  const auto target = split_input(writer.graph(), node, 0);
  const std::string arguments = join(std::array{
      split_text(writer, target), split_text(writer, split_input(writer.graph(), node, 1)),
      writer.reader(node.inputs[0]), writer.reader(node.inputs[1]), writer.reader(node.inputs[2]),
      merge_text(writer.graph().type(node.inputs[0]).dtype, merge_of(node)),
      writer.lambda("reject", "(Index at)", writer.reject(node, 1, "at")),
      writer.dense(node.outputs[0])});
  const int64_t warps =
      writer.expected(target[0] * target[1]) * ceil_div(writer.expected(target[2]), kWarpSize);
  return StepCode{.kernel = "scatter",
                  .run = fmt::format("scatter(blocks, {});", arguments),
                  .blocks = std::min(
                      ceil_div(warps, kDefaultWarps),
                      int64_t{kDefaultResidentBlocks} * writer.setting().target.multiprocessors)};
}

// Every warp reads all the indices. An update whose index is out of range is not read.
Access scatter_access(const Graph& /*graph*/, const Node& /*node*/, int input) {
  return input == 0 ? Access::Once : Access::Partly;
}

}  // namespace

const Operator kAccumulateCode{.name = "Accumulate", .puts = true, .step = accumulate_step};
const Operator kScatterCode{.name = "Scatter", .access = scatter_access, .step = scatter_step};

}  // namespace tael::cuda
