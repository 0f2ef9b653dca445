#include "backends/cuda/codegen/recurrent_code.h"

#include <algorithm>
#include <array>

#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/source_text.h"
#include "base/arithmetic.h"
#include "base/strings.h"
#include "ops/recurrent.h"

namespace tael::cuda {
namespace {

constexpr int64_t kWidest = 1 << 16;
constexpr int64_t kWidestResetFirst = 1024;  // It stays in one block.
constexpr int64_t kMostThreads = 512;
constexpr int64_t kBlockRegisters = 65536;
constexpr int64_t kMostThreadRegisters = 248;

bool supports_recurrent(const Graph& graph, const Node& node) {
  const Tensor* weights = graph.constant(recurrent_inputs(node).weights);
  return weights != nullptr && weights->shape()[0] > 0 &&
         weights->shape()[0] <=
             (cell_of(node) == Cell::GruResetFirst ? kWidestResetFirst : kWidest);
}

// A row's length decides which of its steps are read.
Access recurrent_access(const Graph& /*graph*/, const Node& /*node*/, int input) {
  return input == 0 ? Access::Partly : Access::Repeatedly;
}

// Each gives a step that lacks its `run`, and whose `prepare` declares `name`.

StepCode float32_recurrence(KernelWriter& writer, const Node& node, int64_t width, int64_t rows,
                            const std::string& name) {
  writer.include("recurrent.cuh");
  const int64_t columns = width * gate_count(cell_of(node));
  const int64_t own = ceil_div(columns, kMostThreads);
  const int64_t threads = round_up(ceil_div(columns, own), kWarpSize);
  // Each of the four schedulers has a quarter of the registers for its warps.
  const int64_t registers =
      std::min(kBlockRegisters / round_up(threads, 128), kMostThreadRegisters);
  const int64_t held_quads = std::min(ceil_div(width, 4), (registers - 48 - 6 * own) / (4 * own));
  return {.kernel = fmt::format("recurrent, {}% of R in registers",
                                100 * held_quads / ceil_div(width, 4)),
          .prepare = fmt::format(
              "RecurrentKernel<{}, {}, {}, {}, {}> {}({}, scratch);", cell_text(node), width,
              writer.graph().run_length, own, held_quads, name,
              writer.weights(Weights::Form::Quads, recurrent_inputs(node).weights, "float4")),
          .scratch_bytes = round_up(4 * (columns + width + 2 * round_up(width, 4)), 16),
          .blocks = rows,
          .threads = static_cast<int>(threads)};
}

StepCode tensor_core_recurrence(KernelWriter& writer, const Node& node, int64_t width, int64_t rows,
                                const std::string& name) {
  writer.include("recurrent_cores.cuh");
  const DType dtype = *product_type_of(node);
  return {.kernel = fmt::format("recurrent_by_cores, {}", dtype_name(dtype)),
          .prepare = fmt::format("const RecurrentByCores<{}, {}, {}> {}({}, scratch);",
                                 type_text(dtype), cell_text(node), width, name,
                                 writer.dense(recurrent_inputs(node).weights)),
          .scratch_bytes = 16 * (round_up(width, 16) + 8),
          .blocks = ceil_div(rows, 4),
          .threads = static_cast<int>(4 * round_up(width, 16))};
}

StepCode cluster_recurrence(KernelWriter& writer, const Node& node, const Recurrence& layer,
                            const ClusterLayout& layout, const std::string& name) {
  writer.include("recurrent_cluster.cuh");
  const DType dtype = product_type_of(node).value_or(DType::F32);
  const std::string shape = fmt::format(
      "ClusterShape{{{}, {}, {}, {}, {}, {}, {}, {}}}", layer.width, layer.gates, layout.units,
      layout.rows, layout.parts, layout.pieces, layout.in_registers, layout.in_shared);
  const std::string product =
      layer.on_cores ? fmt::format("RecurrentProductByCores<{}, {}>", shape, type_text(dtype))
                     : fmt::format("RecurrentProductByRuns<{}, {}>", shape, layer.run_length);
  const Weights::Form form = dtype == DType::F32   ? Weights::Form::Quads
                             : dtype == DType::F16 ? Weights::Form::Float16Gates
                                                   : Weights::Form::BFloat16Gates;
  return {.kernel = fmt::format("recurrent_by_cluster of {} blocks, {}", layout.cluster_size,
                                dtype_name(dtype)),
          .prepare = fmt::format("RecurrentByCluster<{}, {}, {}> {}({}, scratch);", product,
                                 cell_text(node), layout.shared_bytes, name,
                                 writer.weights(form, recurrent_inputs(node).weights, "uint4")),
          .scratch_bytes = layout.shared_bytes,
          .blocks = ceil_div(layer.rows, layout.rows) * layout.cluster_size,
          .threads = ClusterLayout::kThreads,
          .cluster_size = layout.cluster_size};
}

// One block does for a narrow layer, as R then fits in its registers. A wide one that no cluster
// can take has been written as a loop instead.
StepCode choose_recurrence(KernelWriter& writer, const Node& node, const std::string& name) {
  const Recurrence layer = describe_recurrence(writer, node);
  if (layer.width <= kWidestCellInOneBlock && layer.on_cores)
    return tensor_core_recurrence(writer, node, layer.width, layer.rows, name);
  if (layer.width <= kWidestCellInOneBlock || cell_of(node) == Cell::GruResetFirst)
    return float32_recurrence(writer, node, layer.width, layer.rows, name);
  return cluster_recurrence(writer, node, layer,
                            lay_out_cluster(layer, writer.setting().target).value(), name);
}

std::optional<StepCode> recurrent_step(KernelWriter& writer, const Node& node) {
  if (writer.whole_model()) return std::nullopt;
  const RecurrentInputs inputs = recurrent_inputs(node);
  const Dims& dims = writer.graph().type(node.outputs[0]).dims;
  const std::string name = writer.fresh_name("recurrent");
  StepCode code = choose_recurrence(writer, node, name);

  const std::string rows = writer.extent(dims[0]);
  const std::string steps = writer.extent(dims[1]);
  std::vector<std::string> arguments{rows, steps};
  for (const ValueId input :
       {inputs.projected, inputs.hidden, inputs.extra.value_or(inputs.hidden)})
    arguments.push_back(writer.reader(input));
  arguments.push_back(write_length(writer, node, steps));
  arguments.push_back(writer.put(node.outputs[0]));
  arguments.push_back(write_last_state(writer, node));

  code.run = fmt::format("{}.run(blocks, {});", name, join(arguments));
  code.blocks = std::min(code.blocks, round_up(4 * int64_t{writer.setting().target.multiprocessors},
                                               code.cluster_size));
  code.resident_blocks = 1;
  return code;
}

}  // namespace

Recurrence describe_recurrence(const KernelWriter& writer, const Node& node) {
  const Dims& state = writer.graph().type(node.outputs[1]).dims;
  return {writer.expected(state[0]), state[1].constant(), gate_count(cell_of(node)),
          writer.graph().run_length, product_type_of(node).has_value()};
}

std::string write_length(KernelWriter& writer, const Node& node, const std::string& steps) {
  const std::optional<ValueId> lengths = recurrent_inputs(node).lengths;
  std::string body = fmt::format("return {};", steps);
  if (lengths) {
    const std::string read = writer.reader(*lengths);
    body = fmt::format(
        "const long long length = {}(row);\n"
        "if (length >= 0 && length <= static_cast<long long>({})) return length;\n{}\nreturn 0;",
        read, steps, writer.reject(node, static_cast<int>(node.inputs.size()) - 1, "row"));
  }
  return writer.lambda("length", "(Index row) -> Index", body);
}

std::string cell_text(const Node& node) {
  constexpr std::array kCells{"Lstm", "Gru", "GruResetFirst", "Tanh", "Relu"};
  return fmt::format("Cell::{}, {}", kCells[static_cast<int>(cell_of(node))],
                     node.get<int64_t>("reverse") != 0);
}

std::string write_last_state(KernelWriter& writer, const Node& node) {
  const std::string hidden = writer.dense(node.outputs[1]);
  return fmt::format("{{{}, {}}}", hidden,
                     cell_of(node) == Cell::Lstm ? writer.dense(node.outputs[2]) : "nullptr");
}

const Operator kRecurrentCode{.name = "Recurrent",
                              .heavy = true,
                              .puts = true,
                              .is_supported = supports_recurrent,
                              .access = recurrent_access,
                              .step = recurrent_step};

}  // namespace tael::cuda
