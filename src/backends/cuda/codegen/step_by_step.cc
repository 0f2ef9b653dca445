#include <algorithm>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/routines.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

constexpr double kLaunchCycles = 2200;
constexpr int64_t kMostBlocksPerMultiprocessor = 64;

// Each block reads the request from host memory, so more of them would not be faster.
constexpr int64_t kMostBlocksPerInput = 64;

int limit_blocks(const Target& target, int64_t blocks) {
  return static_cast<int>(
      std::clamp<int64_t>(blocks, 1, kMostBlocksPerMultiprocessor * target.multiprocessors));
}

Launch write_receive(const Setting& setting) {
  KernelWriter writer(setting);
  const Graph& graph = writer.graph();
  int64_t largest = 1;
  for (const Input& input : graph.inputs) {
    const TensorType& type = graph.type(input.value);
    largest =
        std::max<int64_t>(largest, writer.expected(product(type.dims)) * element_size(type.dtype));
  }
  const int64_t blocks_per_input =
      std::min(ceil_div(largest, kDefaultThreads * gpu::kTransferUnit), kMostBlocksPerInput);

  const std::string request = writer.argument({Argument::Kind::Request}, "const Word", "request");
  const std::string header = writer.header();
  const std::string call = fmt::format("receive_call<{}, {}>({}, {}, {});", graph.symbols.size(),
                                       graph.inputs.size(), request, header, writer.faults());
  return writer.finish(call,
                       {.name = "receive",
                        .blocks = static_cast<int>(blocks_per_input *
                                                   std::max<int64_t>(std::ssize(graph.inputs), 1)),
                        .threads = kDefaultThreads},
                       1);
}

// The kernel after `receive` waits before it reads the symbols. Any later one starts only when that
// wait is over, and so may read them first.
Launch finish_waiting(KernelWriter& writer, const StepCode& code, std::string name, bool is_first) {
  const std::string statements =
      fmt::format("[[maybe_unused]] void* const scratch = shared;\n{}\n{}\n{}", code.prepare,
                  is_first ? "" : "await_previous_kernel();", code.run);
  if (is_first) writer.begin_with("await_previous_kernel();");
  return writer.finish(statements,
                       {.name = std::move(name),
                        .blocks = limit_blocks(writer.setting().target, code.blocks),
                        .threads = code.threads,
                        .shared_bytes = static_cast<int>(code.scratch_bytes)},
                       code.resident_blocks);
}

StepCode write_answer(KernelWriter& writer) {
  const Graph& graph = writer.graph();
  StepCode code{.prepare = fmt::format("const Word tag = {}[kTagWord];", writer.header())};
  const auto send = [&](const Dim& count, const std::string& read, const Argument& to) {
    const std::string answers = writer.argument(to, "Word", "answers");
    code.run += fmt::format("send_elements(whole_grid(), {}, {}, {}, 0, tag);\n",
                            writer.extent(count), read, answers);
    code.blocks = std::max(code.blocks, ceil_div(writer.expected(count), kDefaultThreads));
  };
  for (int64_t index = 0; index < std::ssize(graph.outputs); ++index) {
    const ValueId value = graph.outputs[index].value;
    send(product(graph.type(value).dims), writer.reader(value), {Argument::Kind::Answer, index});
  }
  if (writer.setting().schedule.may_reject())
    send(Dim::symbol(kBatchSymbol), writer.fault_reader(), {Argument::Kind::Faults});
  return code;
}

}  // namespace

Routine write_step_by_step(const Schedule& schedule, const Target& target, const Storage& storage,
                           Symbols symbols) {
  const Setting setting{schedule, target, storage, symbols};
  Routine routine{.launches = {write_receive(setting)}};
  for (const Node* node : schedule.steps()) {
    KernelWriter writer(setting);
    const StepCode code = *writer.step(*node);
    const std::string name = code.kernel.substr(0, code.kernel.find_first_of(" ,")) + "_step";
    routine.launches.push_back(finish_waiting(writer, code, name, routine.launches.size() == 1));
    routine.steps.push_back(describe_step(schedule, *node, code.kernel));
    routine.cycles += code.cycles;
  }
  KernelWriter writer(setting);
  const StepCode answer = write_answer(writer);
  routine.launches.push_back(
      finish_waiting(writer, answer, "answer", routine.launches.size() == 1));
  describe_answers(schedule, "answer", routine.steps);
  routine.cycles += kLaunchCycles * static_cast<double>(routine.launches.size() - 1);
  return routine;
}

int64_t input_bytes(const Graph& graph, Symbols symbols) {
  int64_t bytes = 0;
  for (const Input& input : graph.inputs) {
    const TensorType& type = graph.type(input.value);
    bytes += product(type.dims).evaluate(symbols) * static_cast<int64_t>(element_size(type.dtype));
  }
  return bytes;
}

}  // namespace tael::cuda
