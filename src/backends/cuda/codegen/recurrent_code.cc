#include <algorithm>
#include <array>

#include "backends/cuda/codegen/kernel_writer.h"
#include "base/arithmetic.h"
#include "base/text.h"
#include "ops/recurrent.h"

namespace tael::cuda {
namespace {

constexpr int64_t kWidest = 1024;
constexpr int64_t kMostThreads = 512;
constexpr int64_t kBlockRegisters = 65536;
constexpr int64_t kMostThreadRegisters = 248;

bool supports_recurrent(const Graph& graph, const Node& node) {
  const Tensor* weights = graph.constant(recurrent_inputs(node).weights);
  return weights != nullptr && weights->shape()[0] > 0 && weights->shape()[0] <= kWidest;
}

// A row's length decides which of its steps are read.
Access recurrent_access(const Graph& /*graph*/, const Node& /*node*/, int input) {
  return input == 0 ? Access::Partly : Access::Repeatedly;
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

std::optional<StepCode> recurrent_step(KernelWriter& writer, const Node& node) {
  if (writer.whole_model()) return std::nullopt;
  writer.include("recurrent.cuh");
  const Graph& graph = writer.graph();
  const RecurrentInputs inputs = recurrent_inputs(node);
  const Dims& dims = graph.type(node.outputs[0]).dims;
  const int64_t width = graph.constant(inputs.weights)->shape()[0];
  const int64_t columns = width * gate_count(cell_of(node));

  int64_t own = ceil_div(columns, kMostThreads);
  const int64_t threads = round_up(ceil_div(columns, own), 32);
  // Each of the four schedulers has a quarter of the registers for its warps.
  const int64_t registers =
      std::min(kBlockRegisters / round_up(threads, 128), kMostThreadRegisters);
  const int64_t held_quads = std::min(ceil_div(width, 4), (registers - 48 - 6 * own) / (4 * own));

  constexpr std::array kCells{"Lstm", "Gru", "GruResetFirst", "Tanh", "Relu"};
  const std::string name = writer.fresh_name("recurrent");
  const std::string prepare =
      fmt::format("RecurrentKernel<Cell::{}, {}, {}, {}, {}, {}> {}({}, scratch);",
                  kCells[static_cast<int>(cell_of(node))], node.get<int64_t>("reverse") != 0, width,
                  graph.run_length, own, held_quads, name,
                  writer.weights(Weights::Form::Quads, inputs.weights, "float4"));

  const std::string rows = writer.extent(dims[0]);
  const std::string steps = writer.extent(dims[1]);
  std::vector<std::string> arguments{rows, steps};
  for (const ValueId input :
       {inputs.projected, inputs.hidden, inputs.extra.value_or(inputs.hidden)})
    arguments.push_back(writer.reader(input));
  arguments.push_back(write_length(writer, node, steps));
  std::vector<std::string> outputs;
  outputs.reserve(node.outputs.size());
  for (const ValueId output : node.outputs) outputs.push_back(writer.dense(output));

  return StepCode{
      .kernel =
          fmt::format("recurrent, {}% of R in registers", 100 * held_quads / ceil_div(width, 4)),
      .prepare = prepare,
      .run = fmt::format("{}.run(whole_grid(), {}, {{{}}});", name, join(arguments), join(outputs)),
      .scratch_bytes = round_up(4 * (columns + width + 2 * round_up(width, 4)), 16),
      .blocks =
          std::min<int64_t>(writer.expected(dims[0]), 4 * writer.setting().target.multiprocessors),
      .threads = static_cast<int>(threads),
      .resident_blocks = 1};
}

}  // namespace

const Operator kRecurrentCode{.name = "Recurrent",
                              .heavy = true,
                              .is_supported = supports_recurrent,
                              .access = recurrent_access,
                              .step = recurrent_step};

}  // namespace tael::cuda
