// Code for the product of two computed tensors: by tiles, or by a thread for each element.

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/source_text.h"
#include "base/arithmetic.h"
#include "ops/movement.h"
#include "ops/strides.h"

namespace tael::cuda {
namespace {

std::string matmul_element(KernelWriter& writer, const Node& node) {
  writer.include("elements.cuh");
  const TensorType& output = writer.graph().type(node.outputs[0]);
  const int rank = output.rank();
  const Dims& a = writer.graph().type(node.inputs[0]).dims;
  Dims a_strides = broadcast_strides(a, rank);
  Dims b_strides = broadcast_strides(writer.graph().type(node.inputs[1]).dims, rank);
  a_strides[rank - 1] = 0;
  b_strides[rank - 2] = 0;

  const std::string read_a = writer.reader(node.inputs[0]);
  const std::string read_b = writer.reader(node.inputs[1]);
  std::string text =
      fmt::format("const Index a = {};\n", writer.strided(output.dims, a_strides, "i"));
  text += fmt::format("const Index b = {};\n", writer.strided(output.dims, b_strides, "i"));
  text += fmt::format("const Index width = {};\n", writer.extent(output.dims.back()));
  return text + fmt::format(
                    "return sum_of_products<{}, {}>([&](Index k) {{ return {}(a + k); }},\n"
                    "    [&](Index k) {{ return {}(b + k * width); }}, {});",
                    type_text(output.dtype), writer.graph().run_length, read_a, read_b,
                    writer.extent(a.back()));
}

int64_t matmul_cost(const Graph& graph, const Node& node) {
  const Dim& depth = graph.type(node.inputs[0]).dims.back();
  return 8 * (depth.is_constant() ? std::min<int64_t>(depth.constant(), 1 << 20) : 64);
}

// Whether the elements of the value's columns, rather than of its rows, are neighbours in memory.
bool lies_by_columns(const KernelWriter& writer, ValueId value) {
  const Node* node = writer.setting().schedule.inlined(value);
  const std::optional<StridedView> view =
      node != nullptr ? strided_view(writer.graph(), *node) : std::nullopt;
  return view && view->strides.back() != 1 && view->strides.rbegin()[1] == 1;
}

// As kernels/matmul.cuh describes.
std::string write_factor(KernelWriter& writer, const Node& node, int input) {
  const ValueId value = node.inputs[input];
  const Dims& dims = writer.graph().type(value).dims;
  Dims matrices = writer.graph().type(node.outputs[0]).dims;
  Dims strides = broadcast_strides(dims, static_cast<int>(matrices.size()));
  matrices.resize(matrices.size() - 2);
  strides.resize(matrices.size());

  const bool is_first = input == 0;
  const std::string source = writer.reader(value);
  const std::string start = writer.strided(matrices, strides, "matrix");
  const std::string read = writer.lambda(
      "factor", "(Index matrix, Index line, Index k)",
      fmt::format("return {}({} + {} * {} + {});", source, start, is_first ? "line" : "k",
                  writer.extent(dims.back()), is_first ? "k" : "line"));
  return fmt::format("Factor<{0}, decltype({1})>{{{1}, {2}}}",
                     is_first != lies_by_columns(writer, value), read,
                     writer.extent(dims.rbegin()[is_first ? 1 : 0]));
}

std::optional<StepCode> matmul_step(KernelWriter& writer, const Node& node) {
  constexpr int kThreads = 128;
  constexpr int64_t kSlabLineBytes = 144;
  const std::optional<DType> narrow = product_type_of(node);
  if (writer.whole_model())
    return narrow ? std::nullopt : std::optional(writer.store_elements(node));

  writer.include("matmul.cuh");
  const Graph& graph = writer.graph();
  const std::span<const Dim> dims = graph.type(node.outputs[0]).dims;
  const Dim matrices = product(dims.first(dims.size() - 2));
  const Dim& depth = graph.type(node.inputs[0]).dims.back();
  const auto tiles = [&](int64_t side) {
    return writer.expected(matrices) * ceil_div(writer.expected(dims.rbegin()[1]), side) *
           ceil_div(writer.expected(dims.back()), side);
  };
  // A larger tile reads less, if it is mostly full and there are enough for all multiprocessors.
  const bool large =
      3 * tiles(64) <= tiles(32) && tiles(64) >= writer.setting().target.multiprocessors;
  const int64_t side = large ? 64 : 32;

  const std::string sums = narrow ? fmt::format("SumsOnCores<{}, {}>", side, type_text(*narrow))
                                  : fmt::format("SumsInRuns<{}, {}>", side, graph.run_length);
  const std::string count = writer.extent(matrices);
  const std::string steps = writer.extent(depth);
  const std::string a = write_factor(writer, node, 0);
  const std::string b = write_factor(writer, node, 1);
  return StepCode{
      .kernel = narrow ? fmt::format("matmul_by_cores {0}x{0}, {1}", side, dtype_name(*narrow))
                       : fmt::format("matmul_by_tiles {0}x{0}", side),
      .run = fmt::format("multiply_matrices<{}, {}>(blocks, {}, {},\n    {}, {}, {}, scratch);",
                         side, sums, count, steps, a, b, writer.put(node.outputs[0])),
      .scratch_bytes = 2 * side * kSlabLineBytes,
      .cycles =
          writer.cycles_for(static_cast<double>(tiles(side) * side * (narrow ? 8 : side / 2 + 8)) *
                            static_cast<double>(writer.expected(depth))),
      .blocks = tiles(side),
      .threads = kThreads,
      .resident_blocks = large ? 3 : 6};
}

}  // namespace

bool fills_tiles(const Graph& graph, const Node& matmul) {
  constexpr int64_t kLeastSide = 8;
  const TensorType& type = graph.type(matmul.outputs[0]);
  return type.dtype == DType::F32 && product(type.dims) != 0 &&
         std::ranges::all_of(std::span(type.dims).last(2), [](const Dim& side) {
           return !side.is_constant() || side.constant() >= kLeastSide;
         });
}

const Operator kMatMulTilesCode{.name = "MatMul",
                                .heavy = true,
                                .puts = true,
                                .is_supported = fills_tiles,
                                .access = always<Access::Repeatedly>,
                                .element = matmul_element,
                                .element_cost = matmul_cost,
                                .step = matmul_step};
const Operator kMatMulCode{.name = "MatMul",
                           .heavy = true,
                           .access = always<Access::Repeatedly>,
                           .element = matmul_element,
                           .element_cost = matmul_cost};

}  // namespace tael::cuda
