#include <algorithm>
#include <array>
#include <list>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/routines.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

constexpr double kLaunchCycles = 2200;
constexpr size_t kMostSharedArguments = 256;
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

// One kernel, whose blocks are divided among the steps. They all have the same threads.
//
// The kernel after `receive` waits before it reads the symbols. Any later one starts only when that
// wait is over, and so may read them first.
Launch finish_waiting(KernelWriter& writer, std::span<const StepCode> steps, bool is_first) {
  const std::string& kernel = steps[0].kernel;
  Launch launch{.name = kernel.substr(0, kernel.find_first_of(" ,")) + "_step",
                .blocks = 0,
                .threads = steps[0].threads};
  std::string statements = "[[maybe_unused]] void* const scratch = shared;\n";
  for (const StepCode& code : steps) {
    const int blocks = limit_blocks(writer.setting().target, code.blocks);
    const std::string work = fmt::format("{}\n{}\n{}", code.prepare,
                                         is_first ? "" : "await_previous_kernel();", code.run);
    // A lone step's text does not name its blocks, so that calls of many sizes share it.
    statements += steps.size() == 1 ? "const Share blocks = whole_grid();\n" + work
                                    : fmt::format(
                                          "if (const Share blocks{{blockIdx.x - {}, {}}}; "
                                          "blocks.index < blocks.count) {{\n{}\nreturn;\n}}\n",
                                          launch.blocks, blocks, work);
    launch.blocks += blocks;
    launch.shared_bytes = std::max(launch.shared_bytes, static_cast<int>(code.scratch_bytes));
  }
  if (is_first) writer.begin_with("await_previous_kernel();");
  return writer.finish(statements, std::move(launch), steps[0].resident_blocks);
}

// Steps of a wave whose blocks are alike share a kernel.
void add_wave(const Setting& setting, std::span<const Node* const> wave, Routine& routine) {
  struct Group {
    KernelWriter writer;
    std::vector<StepCode> steps;
  };
  std::list<Group> groups;
  for (const Node* node : wave) {
    KernelWriter alone(setting);
    const StepCode code = *alone.step(*node);
    const auto alike = std::ranges::find_if(groups, [&](const Group& group) {
      return group.steps[0].threads == code.threads &&
             group.steps[0].resident_blocks == code.resident_blocks &&
             group.writer.argument_count() + alone.argument_count() <= kMostSharedArguments;
    });
    routine.steps.push_back(describe_step(setting.schedule, *node, code.kernel));
    routine.cycles += code.cycles;
    std::ranges::copy(alone.questions(), std::back_inserter(routine.questions));
    if (alike == groups.end())
      groups.push_back({std::move(alone), {code}});
    else
      alike->steps.push_back(*alike->writer.step(*node));
  }
  for (Group& group : groups)
    routine.launches.push_back(
        finish_waiting(group.writer, group.steps, routine.launches.size() == 1));
}

StepCode write_answer(KernelWriter& writer) {
  const Graph& graph = writer.graph();
  StepCode code{.kernel = "answer",
                .prepare = fmt::format("const Word tag = {}[kTagWord];", writer.header())};
  const auto send = [&](const Dim& count, const std::string& read, const Argument& to) {
    const std::string answers = writer.argument(to, "Word", "answers");
    code.run += fmt::format("send_elements(blocks, {}, {}, {}, 0, tag);\n", writer.extent(count),
                            read, answers);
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
  for (const std::vector<const Node*>& wave : schedule.waves()) add_wave(setting, wave, routine);
  KernelWriter writer(setting);
  routine.launches.push_back(
      finish_waiting(writer, std::array{write_answer(writer)}, routine.launches.size() == 1));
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
