#include <algorithm>
#include <array>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/source_text.h"
#include "base/arithmetic.h"
#include "base/strings.h"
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

// The template arguments that both kernels begin with.
std::string cell_text(const Node& node, int64_t width) {
  constexpr std::array kCells{"Lstm", "Gru", "GruResetFirst", "Tanh", "Relu"};
  return fmt::format("Cell::{}, {}, {}", kCells[static_cast<int>(cell_of(node))],
                     node.get<int64_t>("reverse") != 0, width);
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
              "RecurrentKernel<{}, {}, {}, {}> {}({}, scratch);", cell_text(node, width),
              writer.graph().run_length, own, held_quads, name,
              writer.weights(Weights::Form::Quads, recurrent_inputs(node).weights, "float4")),
          .scratch_bytes = round_up(4 * (columns + width + 2 * round_up(width, 4)), 16),
          .blocks = rows,
          .threads = static_cast<int>(threads)};
}

StepCode tensor_core_recurrence(KernelWriter& writer, const Node& node, int64_t width, int64_t rows,
                                const std::string& name) {
  writer.include("recurrent_cores.cuh");
  const auto dtype = static_cast<DType>(node.get<int64_t>(kProductTypeAttribute));
  return {.kernel = fmt::format("recurrent_by_cores, {}", dtype_name(dtype)),
          .prepare = fmt::format("const RecurrentByCores<{}, {}> {}({}, scratch);",
                                 type_text(dtype), cell_text(node, width), name,
                                 writer.dense(recurrent_inputs(node).weights)),
          .scratch_bytes = 16 * (round_up(width, 16) + 8),
          .blocks = ceil_div(rows, 4),
          .threads = static_cast<int>(4 * round_up(width, 16))};
}

std::optional<StepCode> recurrent_step(KernelWriter& writer, const Node& node) {
  if (writer.whole_model()) return std::nullopt;
  const RecurrentInputs inputs = recurrent_inputs(node);
  const Dims& dims = writer.graph().type(node.outputs[0]).dims;
  const int64_t width = writer.graph().constant(inputs.weights)->shape()[0];
  const std::string name = writer.fresh_name("recurrent");
  const auto write =
      node.find(kProductTypeAttribute) != nullptr ? tensor_core_recurrence : float32_recurrence;
  StepCode code = write(writer, node, width, writer.expected(dims[0]), name);

  const std::string rows = writer.extent(dims[0]);
  const std::string steps = writer.extent(dims[1]);
  std::vector<std::string> arguments{rows, steps};
  for (const ValueId input :
       {inputs.projected, inputs.hidden, inputs.extra.value_or(inputs.hidden)})
    arguments.push_back(writer.reader(input));
  arguments.push_back(write_length(writer, node, steps));
  arguments.push_back(writer.put(node.outputs[0]));
  std::vector<std::string> last;
  for (const ValueId output : std::span(node.outputs).subspan(1))
    last.push_back(writer.dense(output));

  code.run = fmt::format("{}.run(blocks, {}, {{{}}});", name, join(arguments), join(last));
  code.blocks = std::min<int64_t>(code.blocks, 4 * writer.setting().target.multiprocessors);
  code.resident_blocks = 1;
  return code;
}

}  // namespace

const Operator kRecurrentCode{.name = "Recurrent",
                              .heavy = true,
                              .puts = true,
                              .is_supported = supports_recurrent,
                              .access = recurrent_access,
                              .step = recurrent_step};

}  // namespace tael::cuda
