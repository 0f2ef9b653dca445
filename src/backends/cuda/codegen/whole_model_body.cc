#include "backends/cuda/codegen/whole_model_body.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/matmul.h"

namespace tael::cuda {

bool can_be_one_kernel(const Schedule& schedule) {
  constexpr size_t kMostSteps = 48;
  constexpr size_t kMostNodes = 400;
  constexpr size_t kMostCallInputs = 64;
  const Graph& graph = schedule.graph();
  const auto has_elements = [&](const auto& port) {
    return product(graph.type(port.value).dims) != 0;
  };
  // Without a batch, all shapes are constant and a call counts as one row.
  const auto has_batch = [](const Value& value) {
    return std::ranges::any_of(value.type.dims,
                               [](const Dim& dim) { return dim.mentions(kBatchSymbol); });
  };
  return (schedule.segment().divides_rows || std::ranges::none_of(graph.values, has_batch)) &&
         graph.symbols.size() == 1 && schedule.steps().size() <= kMostSteps &&
         graph.nodes.size() <= kMostNodes && graph.inputs.size() <= kMostCallInputs &&
         !graph.outputs.empty() && std::ranges::all_of(graph.inputs, has_elements) &&
         std::ranges::all_of(graph.outputs, has_elements);
}

// One multiprocessor reads weights only so fast, so few tiles take several each.
int choose_cluster_size(const Schedule& schedule, const Target& target, int64_t tiles) {
  constexpr int64_t kLeastWeightBytesPerBlock = 24 << 10;
  int64_t weight_bytes = 0;
  for (const Node* node : schedule.steps()) {
    if (node->op == kLinear.name && schedule.graph().type(node->inputs[1]).dtype == DType::F32)
      weight_bytes +=
          static_cast<int64_t>(schedule.graph().constant(node->inputs[1])->buffer().size());
  }
  for (const int size : {8, 4, 2}) {
    if (tiles * size <= target.multiprocessors &&
        weight_bytes >= size * kLeastWeightBytesPerBlock && size <= target.largest_cluster())
      return size;
  }
  return 1;
}

WholeModelBody::WholeModelBody(const Setting& setting, std::string_view form)
    : writer_(setting),
      routine_{.tile_rows = setting.symbols[kBatchSymbol], .cluster_size = setting.cluster_size} {
  writer_.include("exchange.cuh");
  for (const Node* node : setting.schedule.steps()) {
    const std::optional<StepCode> code = writer_.step(*node);
    if (!code) return;
    steps_.push_back(*code);
    routine_.cycles += code->cycles;
    routine_.steps.push_back(
        describe_step(setting.schedule, *node, fmt::format("{}: {}", form, code->kernel)));
  }
  describe_answers(setting.schedule, fmt::format("{}: answer", form), routine_.steps);
}

void WholeModelBody::preload() {
  const Setting& setting = writer_.setting();
  for (; preloaded_ < steps_.size(); ++preloaded_) {
    const StepCode& step = steps_[preloaded_];
    if (!setting.is_resident && setting.free_registers > 0 &&
        held_registers_ + step.held_registers > setting.free_registers)
      return;
    held_registers_ += step.held_registers;
    line("{}", step.preload);
  }
}

void WholeModelBody::prepare_from(size_t step) {
  while (step < steps_.size() && steps_[step].prepare.empty()) ++step;
  if (step < steps_.size()) line("{}", steps_[step].prepare);
}

void WholeModelBody::clear_faults() {
  if (writer_.setting().schedule.may_reject())
    line("if (threadIdx.x < {}) {}[threadIdx.x] = kNoFault;\n__syncthreads();", routine_.tile_rows,
         writer_.faults());
}

void WholeModelBody::compute(size_t step) {
  const StepCode& code = steps_[step];
  line("{}", code.run);
  if (!code.prepare.empty()) prepare_from(step + 1);
  held_registers_ -= code.held_registers;
  preload();
  line("{}", code.exchange.empty() ? "__syncthreads();" : code.exchange + ".await();");
}

WholeModelBody::Answer WholeModelBody::answer_of(int64_t output) {
  const ValueId value = writer_.graph().outputs[output].value;
  return {product(writer_.graph().type(value).dims).evaluate(kOneRow), writer_.reader(value),
          writer_.argument({Argument::Kind::Answer, output}, "Word", "answers")};
}

std::optional<WholeModelBody::Answer> WholeModelBody::answer_of_faults() {
  if (!writer_.setting().schedule.may_reject()) return std::nullopt;
  return Answer{1, writer_.fault_reader(),
                writer_.argument({Argument::Kind::Faults}, "Word", "answers")};
}

std::optional<Routine> WholeModelBody::finish(int64_t blocks, int64_t most_bytes) {
  const Setting& setting = writer_.setting();
  const int64_t waves = ceil_div(blocks, setting.target.multiprocessors);
  const int64_t scratch_offset = setting.storage.bytes + writer_.held_bytes();
  int64_t shared_bytes = scratch_offset;
  int resident_blocks = waves == 1 ? 1 : kDefaultResidentBlocks;
  for (const StepCode& step : steps_) {
    shared_bytes = std::max(shared_bytes, scratch_offset + step.scratch_bytes);
    resident_blocks = std::min(resident_blocks, step.resident_blocks);
  }
  if (shared_bytes > std::min<int64_t>(most_bytes, setting.target.shared_bytes))
    return std::nullopt;

  routine_.questions = writer_.questions();
  routine_.cycles *= static_cast<double>(waves);
  routine_.launches = {
      writer_.finish(fmt::format("void* const scratch = shared + {};\n{}", scratch_offset, text_),
                     {.name = "whole_model",
                      .blocks = static_cast<int>(blocks),
                      .threads = kDefaultThreads,
                      .shared_bytes = static_cast<int>(shared_bytes)},
                     resident_blocks)};
  return std::move(routine_);
}

}  // namespace tael::cuda
