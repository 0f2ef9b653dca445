// A tile of rows is a call of its own with a constant batch, whose arena is shared memory. In a
// cluster every block has a copy of that arena: the blocks divide each Linear and store its results
// to one another, and all of them do the lighter steps.

#include <algorithm>
#include <array>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/routines.h"
#include "backends/cuda/codegen/source_text.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"
#include "base/text.h"
#include "ops/matmul.h"

namespace tael::cuda {
namespace {

constexpr size_t kMostSteps = 48;
constexpr size_t kMostNodes = 400;
constexpr size_t kMostInputs = 64;
static_assert(gpu::transfer_word(1, kMostInputs) <= kDefaultThreads);

// The host copies inputs up to this size to a fixed place, which saves the kernel a round trip.
constexpr int64_t kMostStagedBytes = 8 << 10;
// Above this size, each block of a cluster reads only its part of an input.
constexpr int64_t kMostRereadBytes = 2 << 10;
constexpr int64_t kLeastWeightBytesPerBlock = 24 << 10;
constexpr int64_t kLeastInputBytesPerBlock = 12 << 10;
constexpr int64_t kMostMailboxBytes = 4 << 10;
constexpr int64_t kMostSharedBytesForManyRows = 110 << 10;

bool can_be_one_kernel(const Schedule& schedule) {
  const Graph& graph = schedule.graph();
  const auto has_elements = [&](const auto& port) {
    return product(graph.type(port.value).dims) != 0;
  };
  return schedule.segment().divides_rows && graph.symbols.size() == 1 &&
         schedule.steps().size() <= kMostSteps && graph.nodes.size() <= kMostNodes &&
         graph.inputs.size() <= kMostInputs && !graph.outputs.empty() &&
         std::ranges::all_of(graph.inputs, has_elements) &&
         std::ranges::all_of(graph.outputs, has_elements);
}

// One multiprocessor reads weights and inputs only so fast, so few tiles take several each.
int choose_cluster_size(const Schedule& schedule, const Target& target, int64_t tiles) {
  int64_t weight_bytes = 0;
  for (const Node* node : schedule.steps()) {
    if (node->op == kLinear.name && schedule.graph().type(node->inputs[1]).dtype == DType::F32)
      weight_bytes +=
          static_cast<int64_t>(schedule.graph().constant(node->inputs[1])->buffer().size());
  }
  const int64_t row_bytes = input_bytes(schedule.graph(), std::array<int64_t, 1>{1});
  for (const int size : {8, 4, 2}) {
    if (target.has_clusters && tiles * size <= target.multiprocessors &&
        (weight_bytes >= size * kLeastWeightBytesPerBlock ||
         (tiles <= size && row_bytes >= size * kLeastInputBytesPerBlock)))
      return size;
  }
  return 1;
}

class WholeModelWriter {
 public:
  WholeModelWriter(const Setting& setting, int64_t rows)
      : writer_(setting),
        setting_(setting),
        graph_(setting.schedule.graph()),
        routine_{.tile_rows = setting.symbols[kBatchSymbol],
                 .cluster_size = setting.cluster_size,
                 .reads_staging = input_bytes(graph_, std::array{rows}) <= kMostStagedBytes},
        blocks_(ceil_div(rows, routine_.tile_rows) * setting.cluster_size) {}

  std::optional<Routine> write(int64_t most_row_bytes, bool stays) {
    const std::string form = stays ? "resident model: " : "whole model: ";
    int64_t scratch_bytes = 0;
    int resident_blocks = in_cluster() ? 1 : kDefaultResidentBlocks;
    for (const Node* node : setting_.schedule.steps()) {
      const std::optional<StepCode> code = writer_.step(*node);
      if (!code) return std::nullopt;
      steps_.push_back(*code);
      scratch_bytes = std::max(scratch_bytes, code->scratch_bytes);
      routine_.cycles += code->cycles;
      resident_blocks = std::min(resident_blocks, code->resident_blocks);
      routine_.steps.push_back(describe_step(setting_.schedule, *node, form + code->kernel));
    }
    const int64_t row_bytes = setting_.storage.bytes + scratch_bytes;
    const int64_t shared_bytes = row_bytes + writer_.held_bytes();
    if (row_bytes > most_row_bytes || shared_bytes > setting_.target.shared_bytes)
      return std::nullopt;
    routine_.questions = writer_.questions();
    describe_answers(setting_.schedule, form + "answer", routine_.steps);
    routine_.cycles *= static_cast<double>(ceil_div(blocks_, setting_.target.multiprocessors));

    line("void* const scratch = shared + {};", setting_.storage.bytes + writer_.held_bytes());
    if (stays)
      begin_loop();
    else
      receive();
    compute();
    answer();
    if (stays) line("}}");
    routine_.launches = {writer_.finish(text_,
                                        {.name = "whole_model",
                                         .blocks = static_cast<int>(blocks_),
                                         .threads = kDefaultThreads,
                                         .shared_bytes = static_cast<int>(shared_bytes)},
                                        resident_blocks)};
    return std::move(routine_);
  }

 private:
  bool in_cluster() const { return setting_.cluster_size > 1; }

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  // Starts the next step that has something to prepare, so that its weights are on their way.
  void prepare_from(size_t step) {
    while (step < steps_.size() && steps_[step].prepare.empty()) ++step;
    if (step < steps_.size()) line("{}", steps_[step].prepare);
  }

  void fetch_inputs() {
    for (int index = 0; index < std::ssize(graph_.inputs); ++index) {
      const TensorType& type = graph_.type(graph_.inputs[index].value);
      const int64_t bytes = byte_size(type.dtype, evaluate(type.dims, setting_.symbols));
      const bool by_vectors = bytes % gpu::kTransferUnit == 0;
      const bool divided = in_cluster() && bytes > kMostRereadBytes;
      const int transfer = gpu::transfer_word(1, index);
      const std::string source =
          routine_.reads_staging
              ? writer_.argument({Argument::Kind::Staging, index}, "const void", "staging") +
                    ", tile, ~Word{0}"
              : fmt::format("reinterpret_cast<const void*>({0}[{1}]), tile, {0}[{2}]",
                            writer_.header(), transfer + gpu::kSourceWord,
                            transfer + gpu::kBytesWord);
      line("const InputTile<{}, {}, {}> input{}({});", by_vectors ? "uint4" : type_text(type.dtype),
           bytes / (by_vectors ? gpu::kTransferUnit : element_size(type.dtype)), divided, index,
           source);
      inputs_are_published_ |= divided;
    }
  }

  void receive() {
    const std::string header = writer_.header();
    const int words = gpu::transfer_word(1, routine_.reads_staging ? 0 : std::ssize(graph_.inputs));
    line("const Index tile = blockIdx.x / kClusterSize;");
    line("const Index first_row = tile * {};", routine_.tile_rows);
    line("announce_start();");
    line(
        "const Word word = threadIdx.x < {} ? {}[blockIdx.x % kRequestCopies * {} + threadIdx.x] : "
        "0;",
        words, writer_.argument({Argument::Kind::Request}, "const Word", "request"),
        gpu::request_stride(1, std::ssize(graph_.inputs)));
    if (routine_.reads_staging) fetch_inputs();
    for (const StepCode& step : steps_) line("{}", step.preload);
    prepare_from(0);
    if (setting_.schedule.may_reject())
      line("if (threadIdx.x < {}) {}[threadIdx.x] = kNoFault;", routine_.tile_rows,
           writer_.faults());
    line("if (threadIdx.x < {}) {}[threadIdx.x] = word;", words, header);
    line("await_cluster_start();");
    line("const Word tag = {}[kTagWord];", header);
    line("const Index all_rows = {}[kFirstSymbolWord];", header);
    line("if (first_row >= all_rows) return send_receipt({}, tag);",
         writer_.argument({Argument::Kind::Receipts}, "Word", "receipts"));
    if (!routine_.reads_staging) fetch_inputs();
    for (size_t index = 0; index < graph_.inputs.size(); ++index)
      line("input{}.place({});", index, writer_.dense(graph_.inputs[index].value));
    // No block may answer before all of its cluster have read the request.
    const bool meets = inputs_are_published_ || std::ranges::none_of(steps_, &StepCode::publishes);
    line("{}", meets ? "cluster_arrive();\ncluster_wait();" : "__syncthreads();");
  }

  void begin_loop() {
    writer_.include("resident.cuh");
    int64_t words = 0;
    std::string placing;
    for (const Input& input : graph_.inputs) {
      placing += fmt::format("mailbox.place({}, {}, {});\n", words, mailbox_words(graph_, input),
                             writer_.dense(input.value));
      words += mailbox_words(graph_, input);
    }
    const std::array arguments{writer_.argument({Argument::Kind::Request}, "const Word", "request"),
                               writer_.argument({Argument::Kind::Pause}, "const Word", "pause"),
                               writer_.argument({Argument::Kind::Receipts}, "Word", "ended")};
    for (const StepCode& step : steps_) line("{}", step.preload);
    line("constexpr Index all_rows = 1;\nconstexpr Index first_row = 0;");
    line("for (Mailbox<{}> mailbox({});;) {{", words, join(arguments));
    prepare_from(0);
    line("if (!mailbox.receive()) return;\nconst Word tag = mailbox.tag();\n{}", placing);
    if (setting_.schedule.may_reject()) line("{}[0] = kNoFault;", writer_.faults());
    line("__syncthreads();");
  }

  void compute() {
    for (size_t step = 0; step < steps_.size(); ++step) {
      const StepCode& code = steps_[step];
      line("{}", code.run);
      if (code.publishes) line("cluster_arrive();");
      if (!code.prepare.empty()) prepare_from(step + 1);
      line("{}", code.publishes ? "cluster_wait();" : "__syncthreads();");
    }
  }

  void answer() {
    line("const Index rows = min(all_rows - first_row, Index{{{}}});", routine_.tile_rows);
    const auto send = [&](int64_t row_elements, const std::string& read, const Argument& to) {
      line("send_elements(whole_cluster(), rows * {0}, {1}, {2}, first_row * {0}, tag);",
           row_elements, read, writer_.argument(to, "Word", "answers"));
    };
    for (int64_t index = 0; index < std::ssize(graph_.outputs); ++index) {
      const ValueId value = graph_.outputs[index].value;
      send(product(graph_.type(value).dims).evaluate(std::array<int64_t, 1>{1}),
           writer_.reader(value), {Argument::Kind::Answer, index});
    }
    if (setting_.schedule.may_reject()) send(1, writer_.fault_reader(), {Argument::Kind::Faults});
  }

  KernelWriter writer_;
  const Setting& setting_;
  const Graph& graph_;
  Routine routine_;
  int64_t blocks_;
  std::vector<StepCode> steps_;
  std::string text_;
  bool inputs_are_published_ = false;
};

}  // namespace

std::optional<Routine> write_whole_model(const Schedule& schedule, const Target& target,
                                         int64_t rows, int64_t tile_rows) {
  if (!can_be_one_kernel(schedule)) return std::nullopt;
  const int cluster_size = choose_cluster_size(schedule, target, ceil_div(rows, tile_rows));
  const int64_t most_bytes = tile_rows > 1 ? kMostSharedBytesForManyRows : target.shared_bytes;
  const std::array symbols{tile_rows};
  // A block may store to another that is a step behind, so in a cluster no space is reused.
  const Storage storage = schedule.place(symbols, gpu::kTransferUnit, cluster_size == 1);
  if (storage.bytes > most_bytes) return std::nullopt;
  return WholeModelWriter({schedule, target, storage, symbols, cluster_size}, rows)
      .write(most_bytes, false);
}

std::optional<Routine> write_resident(const Schedule& schedule, const Target& target) {
  const std::array<int64_t, 1> one_row{1};
  if (!can_be_one_kernel(schedule) || schedule.graph().inputs.empty() ||
      input_bytes(schedule.graph(), one_row) > kMostMailboxBytes)
    return std::nullopt;
  const Storage storage = schedule.place(one_row, gpu::kTransferUnit, true);
  return WholeModelWriter({schedule, target, storage, one_row}, 1).write(target.shared_bytes, true);
}

int64_t mailbox_words(const Graph& graph, const Input& input) {
  const TensorType& type = graph.type(input.value);
  return ceil_div(byte_size(type.dtype, evaluate(type.dims, std::array<int64_t, 1>{1})), 4);
}

}  // namespace tael::cuda
