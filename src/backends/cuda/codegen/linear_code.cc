#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/linear_shapes.h"
#include "backends/cuda/codegen/source_text.h"
#include "ops/matmul.h"

namespace tael::cuda {
namespace {

// Up to this width one tile spans the output, so each element of x is read once.
constexpr int64_t kWidestSingleTile = 64;

constexpr double kClusterBarrierCycles = 400;

constexpr int64_t kWholeModelScratchBytes = 40 << 10;
constexpr int64_t kMostScratchBytes = 112 << 10;  // Two blocks then fit on a multiprocessor.

const Shape& weights_shape(const Graph& graph, const Node& node) {
  return graph.constant(node.inputs[1])->shape();
}

bool supports_linear(const Graph& graph, const Node& node) {
  const Shape& shape = weights_shape(graph, node);
  return shape.elements() > 0 && std::max(shape[0], shape[1]) < (1 << 28);
}

bool is_per_column(const Graph& graph, const Node& node, ValueId extra) {
  return graph.type(extra).dims != graph.type(node.outputs[0]).dims;
}

Access linear_access(const Graph& graph, const Node& node, int input) {
  if (input == 0)
    return weights_shape(graph, node)[1] <= kWidestSingleTile ? Access::Once : Access::Stored;
  return is_per_column(graph, node, node.inputs[input]) ? Access::Repeatedly : Access::Once;
}

struct Choice {
  std::optional<LinearShape> shape;
  bool divided_in_cluster = false;
};

Choice choose_in_whole_model(const Product& product, int cluster_size) {
  const auto best_on = [&](int blocks) {
    return best_shape_by_runs(product, {blocks, kWholeModelScratchBytes, true});
  };
  const std::optional<LinearShape> alone = best_on(1);
  if (!alone || cluster_size == 1) return {alone};
  LinearShape divided = *best_on(cluster_size);
  divided.cycles += kClusterBarrierCycles;
  return divided.cycles < alone->cycles ? Choice{divided, true} : Choice{alone};
}

Choice choose_for_own_kernel(const Product& product, const Target& target) {
  const Room room{target.multiprocessors,
                  std::min<int64_t>(target.shared_bytes, kMostScratchBytes)};
  const std::optional<LinearShape> by_runs = best_shape_by_runs(product, room);
  const LinearShape by_tiles = best_shape_by_tiles(product, room);
  return {by_runs && by_runs->cycles < by_tiles.cycles ? *by_runs : by_tiles};
}

std::string write_epilogue(KernelWriter& writer, const Node& node) {
  std::string body;
  std::vector<std::string> inputs{"sum"};
  for (const ValueId extra : std::span(node.inputs).subspan(kLinearFirstExtra)) {
    inputs.push_back(fmt::format("x{}", inputs.size()));
    body += fmt::format("const float {} = {}({});\n", inputs.back(), writer.reader(extra),
                        is_per_column(writer.graph(), node, extra) ? "column" : "i");
  }
  const Formula* epilogue = epilogue_of(node);
  body += epilogue != nullptr ? formula_text(*epilogue, inputs) : "return sum;";
  return writer.lambda("finish", "(Index i, Index column, float sum)", body);
}

std::string write_x(KernelWriter& writer, ValueId x) {
  const std::string memory = writer.dense(x);
  if (memory.empty()) return writer.reader(x);
  return fmt::format("{}{{{}}}", writer.whole_model() ? "SharedRows" : "GlobalRows", memory);
}

std::optional<StepCode> linear_step(KernelWriter& writer, const Node& node) {
  const Graph& graph = writer.graph();
  const std::span<const Dim> dims = graph.type(node.outputs[0]).dims;
  const Dim rows = product(dims.first(dims.size() - 1));
  const Shape& extents = weights_shape(graph, node);
  const Product sizes{writer.expected(rows), extents[0], extents[1], graph.run_length};
  const auto [shape, divided] = writer.whole_model()
                                    ? choose_in_whole_model(sizes, writer.setting().cluster_size)
                                    : choose_for_own_kernel(sizes, writer.setting().target);
  if (!shape) return std::nullopt;

  writer.include(shape->file);
  const std::string name = writer.fresh_name("linear");
  const std::string weights = writer.weights(Weights::Form::Quads, node.inputs[1], "float4");
  const std::string bias = writer.dense(node.inputs[2]);
  const std::string x = write_x(writer, node.inputs[0]);
  const std::string finish = write_epilogue(writer, node);
  const std::string count = writer.extent(rows);
  return StepCode{
      .kernel = shape->kernel,
      .prepare = fmt::format("{} {}({}, {}, {});", shape->type, name,
                             divided ? "whole_cluster()" : writer.share(), weights, bias),
      .run = fmt::format("{}.run{}({}, {}, {}, {}, scratch);", name, divided ? "<true>" : "", count,
                         x, finish, writer.dense(node.outputs[0])),
      .scratch_bytes = shape->scratch_bytes,
      .cycles = shape->cycles,
      .publishes = divided,
      .blocks = shape->tiles,
      .threads = shape->threads,
      .resident_blocks = shape->resident_blocks};
}

}  // namespace

const Operator kLinearCode{.name = "Linear",
                           .heavy = true,
                           .is_supported = supports_linear,
                           .access = linear_access,
                           .step = linear_step};

}  // namespace tael::cuda
