#include <algorithm>
#include <array>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/recurrent_steps.h"
#include "backends/cuda/codegen/routines.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"
#include "ops/epilogue.h"

namespace tael::cuda {
namespace {

constexpr double kLaunchCycles = 2200;
// After a longer kernel, the next starts only at its end. Waiting blocks would keep out the work of
// other chunks, and crowd onto the multiprocessors that are free first.
constexpr double kLongKernelCycles = 60000;
// A shorter kernel than this may end before the next has started, or made its preparations. So it
// admits the next as soon as it starts itself.
constexpr double kShortKernelCycles = 10000;
constexpr size_t kMostSharedArguments = 256;
constexpr int64_t kMostBlocksPerMultiprocessor = 64;

// So many keep the bus busy.
constexpr int64_t kMostBlocksPerInput = 64;

// A step's own stores are scattered, and host memory takes only a few such as quickly.
constexpr int64_t kMostElementsAnsweredByStep = 256;

int limit_blocks(const Target& target, int64_t blocks) {
  return static_cast<int>(
      std::clamp<int64_t>(blocks, 1, kMostBlocksPerMultiprocessor * target.multiprocessors));
}

int64_t expected_bytes(const KernelWriter& writer, const Input& input) {
  const TensorType& type = writer.graph().type(input.value);
  return writer.expected(product(type.dims)) * static_cast<int64_t>(element_size(type.dtype));
}

Launch write_receive(const Setting& setting) {
  KernelWriter writer(setting);
  const Graph& graph = writer.graph();
  int64_t largest = 1;
  for (const Input& input : graph.inputs)
    largest = std::max(largest, expected_bytes(writer, input));
  const int64_t blocks_per_input =
      std::min(ceil_div(largest, kDefaultThreads * gpu::kTransferUnit), kMostBlocksPerInput);

  const std::string request = writer.request();
  const std::string pinned =
      writer.argument({Argument::Kind::PinnedRequest}, "const Word", "request");
  const std::string header = writer.header();
  const std::string faults = writer.faults();
  const std::string call =
      fmt::format("receive_call<{}, {}>({}, {}, {}, {});", graph.symbols.size(),
                  graph.inputs.size(), request, pinned, header, faults);
  return writer.finish(call,
                       {.name = "receive",
                        .blocks = static_cast<int>(blocks_per_input *
                                                   std::max<int64_t>(std::ssize(graph.inputs), 1)),
                        .threads = kDefaultThreads},
                       1);
}

// A step, written so that it may share a kernel with others.
struct Part : WrittenStep {
  bool is_product = false;
  const Node* node = nullptr;  // The answer has none.
};
using Parts = std::vector<const Part*>;

bool may_join(const Parts& group, const Part& part) {
  size_t arguments = part.writer.argument_count();
  for (const Part* member : group) arguments += member->writer.argument_count();
  const Part& first = *group[0];
  return first.code.threads == part.code.threads &&
         first.code.cluster_size == part.code.cluster_size && arguments <= kMostSharedArguments &&
         (first.code.resident_blocks == part.code.resident_blocks ||
          (first.is_product && part.is_product));
}

// A kernel that starts while the one before runs has its blocks put where there is most room, and
// so several on each idle multiprocessor. Asking for this much shared memory leaves room for no
// more than a fair share of them.
int shared_bytes_to_spread(const Target& target, int blocks) {
  constexpr int kReservedBytes = 1024;  // For each block, and beyond what one may have.
  const auto share = static_cast<int>(ceil_div(blocks, target.multiprocessors));
  return (target.shared_bytes + kReservedBytes) / (share + 1) - kReservedBytes + 128;
}

// One kernel, whose blocks are divided among the parts.
//
// The kernel after `receive` waits before it reads the symbols. Any later one starts only when that
// wait is over, and so may read them first. The second wave holds back the later ones likewise: see
// Schedule::may_read_early.
void add_kernel(const Setting& setting, const Parts& parts, Routine& routine) {
  const StepCode& first = parts[0]->code;
  Launch launch{.name = first.kernel.substr(0, first.kernel.find_first_of(" ,")) + "_step",
                .blocks = 0,
                .threads = first.threads};
  const double cycles =
      std::ranges::max(parts, {}, [](const Part* part) { return part->code.cycles; })->code.cycles;
  const bool is_long = cycles > kLongKernelCycles;
  const bool waits_first = routine.launches.size() == 1;
  Setting in_clusters = setting;
  in_clusters.cluster_size = first.cluster_size;
  KernelWriter writer(in_clusters);
  int resident_blocks = first.resident_blocks;
  std::string statements = fmt::format(
      "[[maybe_unused]] void* const scratch = shared;\n"
      "const auto await_inputs = [] {{ await_previous_kernel<{}>(); }};\n",
      !is_long);
  if (waits_first) statements += "await_inputs();\n";
  for (const Part* part : parts) {
    const StepCode& code = part->code;
    const auto blocks =
        static_cast<int>(round_up(limit_blocks(setting.target, code.blocks), first.cluster_size));
    const std::string work =
        fmt::format("{}{}\n{}\n{}", writer.adopt(part->writer), code.prepare,
                    waits_first || code.awaits_inputs ? "" : "await_inputs();", code.run);
    // A lone step's text does not name its blocks, so that calls of many sizes share it.
    statements += parts.size() == 1 ? "const Share blocks = whole_grid();\n" + work
                                    : fmt::format(
                                          "if (const Share blocks{{blockIdx.x - {}, {}}}; "
                                          "blocks.index < blocks.count) {{\n{}\nreturn;\n}}\n",
                                          launch.blocks, blocks, work);
    launch.blocks += blocks;
    if (const Node* node = part->node)
      launch.steps.push_back({node, describe_step(setting.schedule, *node, code.kernel)});
    launch.shared_bytes = std::max(launch.shared_bytes, static_cast<int>(code.scratch_bytes));
    resident_blocks = std::min(resident_blocks, code.resident_blocks);
  }
  const int multiprocessors = setting.target.multiprocessors;
  launch.leaves_room = setting.target.architecture >= 90 && setting.schedule.waves().size() > 2 &&
                       cycles < kShortKernelCycles && launch.blocks <= 4 * multiprocessors;
  if (launch.leaves_room) {
    // The next kernel's blocks would crowd onto the multiprocessors that this one leaves empty, so
    // it takes them all. Its further blocks have no work.
    if (launch.shared_bytes > setting.target.shared_bytes / 2 && first.cluster_size == 1 &&
        launch.blocks < multiprocessors) {
      launch.blocks = multiprocessors;
      if (parts.size() > 1) statements += "await_inputs();\n";
    }
    if (setting.wave >= 2) statements.insert(0, "admit_next_kernel();\n");
  }
  if (setting.target.architecture >= 90 &&
      launch.blocks <= resident_blocks * setting.target.multiprocessors &&
      std::ranges::any_of(parts, [](const Part* part) { return part->code.must_spread; }))
    launch.shared_bytes =
        std::max(launch.shared_bytes, shared_bytes_to_spread(setting.target, launch.blocks));
  routine.launches.push_back(
      writer.finish(statements, std::move(launch), resident_blocks, first.neighbour_threads));
}

// Sends what the steps do not.
Part write_answer(const Setting& setting) {
  KernelWriter writer(setting, "_answer");
  const Graph& graph = writer.graph();
  StepCode code{.kernel = "answer",
                .prepare = fmt::format("const Word tag = {}[kTagWord];", writer.header())};
  const auto send = [&](const Dim& count, const std::string& read, const Argument& to) {
    const std::string answers = writer.argument(to, "Word", "answers");
    code.run += fmt::format("send_elements(blocks, {}, {}, {}, 0, tag);\n", writer.extent(count),
                            read, answers);
    code.blocks = std::max(code.blocks, ceil_div(writer.expected(count), kDefaultThreads));
  };
  for (int64_t index = 0; index < std::ssize(graph.outputs) && !setting.steps_answer; ++index) {
    const ValueId value = graph.outputs[index].value;
    send(product(graph.type(value).dims), writer.reader(value), {Argument::Kind::Answer, index});
  }
  if (setting.schedule.may_reject())
    send(Dim::symbol(kBatchSymbol), writer.fault_reader(), {Argument::Kind::Faults});
  return {{std::move(writer), std::move(code)}};
}

void add_loop(Setting setting, const Node& node, const RecurrentLoop& loop, Routine& routine) {
  // Each of its kernels reads early what the one before the last has stored.
  setting.wave = 0;
  const auto add = [&](const WrittenStep& step, const Node* shown = nullptr) {
    const Part part{step, false, shown};
    add_kernel(setting, {&part}, routine);
  };
  std::vector<Launch>& launches = routine.launches;
  add(loop.start, &node);
  const size_t first = launches.size();
  for (const WrittenStep* step : {&loop.count, &loop.product, &loop.cells}) add(*step);
  for (int64_t step = 1; step < loop.turn_steps; ++step) {
    launches.push_back(launches[first + 1]);
    launches.push_back(launches[first + 2]);
    std::ranges::find(launches.back().arguments, Argument::Kind::Number, &Argument::kind)->index =
        step;
  }
  routine.loops.push_back({first, launches.size(), loop.steps, loop.turn_steps});
  std::ranges::copy(loop.product.writer.questions(), std::back_inserter(routine.questions));
}

// In proportion to its multiplications, or 0 unless it is a product or a narrow recurrent layer
// that runs in one kernel.
double product_work(const Setting& setting, const Node& node) {
  const Graph& graph = setting.schedule.graph();
  const bool is_one_layer = node.op == kRecurrentCode.name && product_type_of(node) &&
                            graph.constant(node.inputs[1])->shape()[0] <= kWidestNarrowCluster;
  if (!is_linear(node) && !is_one_layer) return 0;
  return static_cast<double>(graph.constant(node.inputs[1])->shape()[0]) *
         static_cast<double>(product(graph.type(node.outputs[0]).dims).evaluate(setting.symbols));
}

// Steps whose blocks are alike share a kernel, and an answer joins the last of those kernels.
void add_wave(const Setting& setting, std::span<const Node* const> wave, const Part* answer,
              Routine& routine) {
  double all_work = 0;
  for (const Node* node : wave) all_work += product_work(setting, *node);

  std::vector<Part> parts;
  double cycles = 0;
  for (const Node* node : wave) {
    // Each of those is shaped for its share of the GPU.
    Setting own = setting;
    if (const double work = product_work(setting, *node); work > 0)
      own.target.multiprocessors =
          std::max(static_cast<int>(work / all_work * setting.target.multiprocessors), 1);
    KernelWriter writer(own, parts.empty() ? "" : fmt::format("_{}", parts.size()));
    const std::optional<RecurrentLoop> loop = write_recurrent_loop(writer, *node);
    StepCode code = loop ? loop->start.code : *writer.step(*node);
    routine.steps.push_back(describe_step(setting.schedule, *node, code.kernel));
    std::ranges::copy(writer.questions(), std::back_inserter(routine.questions));
    cycles = std::max(cycles, code.cycles);
    if (loop)
      add_loop(setting, *node, *loop, routine);
    else
      parts.push_back({{std::move(writer), std::move(code)}, is_linear(*node), node});
  }
  routine.cycles += cycles;

  std::vector<Parts> groups;
  for (const Part& part : parts) {
    const auto alike =
        std::ranges::find_if(groups, [&](const Parts& group) { return may_join(group, part); });
    (alike == groups.end() ? groups.emplace_back() : *alike).push_back(&part);
  }
  if (answer != nullptr) (groups.empty() ? groups.emplace_back() : groups.back()).push_back(answer);
  for (const Parts& group : groups) add_kernel(setting, group, routine);
}

bool should_steps_answer(const Schedule& schedule, Symbols symbols) {
  int64_t elements = 0;
  for (const ValueId value : schedule.answered_by_last_wave())
    elements += product(schedule.graph().type(value).dims).evaluate(symbols);
  return elements > 0 && elements <= kMostElementsAnsweredByStep;
}

}  // namespace

Routine write_step_by_step(const Schedule& schedule, const Target& target, const Storage& storage,
                           Symbols symbols) {
  Setting setting{.schedule = schedule,
                  .target = target,
                  .storage = storage,
                  .symbols = symbols,
                  .steps_answer = should_steps_answer(schedule, symbols)};
  Routine routine{.launches = {write_receive(setting)}};
  const Part answer = write_answer(setting);
  for (const std::vector<const Node*>& wave : schedule.waves()) {
    const bool sends_faults =
        setting.steps_answer && schedule.may_reject() && &wave == &schedule.waves().back();
    add_wave(setting, wave, sends_faults ? &answer : nullptr, routine);
    ++setting.wave;
  }
  if (!setting.steps_answer) add_kernel(setting, {&answer}, routine);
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
