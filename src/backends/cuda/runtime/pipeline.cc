#include "backends/cuda/runtime/pipeline.h"

#include <algorithm>

#include "backends/cuda/runtime/gpu.h"
#include "backends/cuda/runtime/timing.h"

namespace tael::cuda {
namespace {

constexpr int64_t kMostValueBytes = 256 << 20;

}  // namespace

class Pipeline::PipelineContext : public Context {
 public:
  PipelineContext(const Pipeline& pipeline, int threads)
      : pipeline_(pipeline),
        threads_(threads),
        symbols_(pipeline.graph_.symbols.size()),
        values_(pipeline.graph_.values.size()),
        held_(pipeline.held_.size()) {
    for (const std::unique_ptr<Stage>& stage : pipeline.stages_)
      stages_.push_back(stage->make_context());
  }

  void run(const Call& call) override {
    const int64_t rows = call.symbols[kBatchSymbol];
    for (int64_t first = 0; first < rows; first += symbols_[kBatchSymbol]) {
      pipeline_.symbols_of_pass(call.symbols, rows - first, symbols_);
      // Room is made for every token, so that it does not depend on the mask.
      if (pipeline_.tokens_) reserve_stages();
      size_held_values();
      point_at_rows(call, first);
      for (const std::unique_ptr<StageContext>& stage : stages_)
        stage->run({symbols_, values_, faults_of(call.faults, first, symbols_[kBatchSymbol]),
                    threads_, call.profile});
    }
  }

  void reserve(Symbols symbols) override {
    pipeline_.symbols_of_pass(symbols, std::max<int64_t>(symbols[kBatchSymbol], 1), symbols_);
    reserve_stages();
    size_held_values();
  }

 private:
  void reserve_stages() {
    for (const std::unique_ptr<StageContext>& stage : stages_) stage->reserve(symbols_);
  }

  void size_held_values() {
    for (size_t index = 0; index < held_.size(); ++index) {
      const ValueId value = pipeline_.held_[index];
      const auto bytes = static_cast<size_t>(pipeline_.bytes_of(value, symbols_));
      if (bytes > held_[index].size()) held_[index] = Buffer::allocate(bytes);
      values_[value] = held_[index].data();
    }
  }

  void point_at_rows(const Call& call, int64_t first) {
    const Graph& graph = pipeline_.graph_;
    const auto point = [&](ValueId value, const void* whole) {
      const int64_t skipped =
          first == 0 ? 0 : pipeline_.bytes_of(value, symbols_) / symbols_[kBatchSymbol] * first;
      values_[value] = static_cast<std::byte*>(const_cast<void*>(whole)) + skipped;
    };
    for (size_t index = 0; index < graph.inputs.size(); ++index)
      point(graph.inputs[index].value, call.inputs[index]);
    for (size_t index = 0; index < graph.outputs.size(); ++index)
      point(graph.outputs[index].value, call.outputs[index]);
  }

  const Pipeline& pipeline_;
  ThreadPool threads_;  // They copy large inputs to pinned memory.
  std::vector<int64_t> symbols_;
  std::vector<void*> values_;
  std::vector<Buffer> held_;
  std::vector<std::unique_ptr<StageContext>> stages_;
};

Pipeline::Pipeline(const Gpu& gpu, Graph graph, bool resident)
    : gpu_(gpu), graph_(std::move(graph)) {
  const auto hold = [&](ValueId value) {
    if (std::ranges::count(graph_.outputs, value, &Output::value) == 0) held_.push_back(value);
  };
  for (Segment& segment : split_into_segments(graph_)) {
    tokens_ = segment.tokens;
    if (segment.layout && !(segment.on_gpu && segment.divides_rows)) limit_passes_by(segment.graph);
    if (segment.on_gpu) {
      for (const Output& output : segment.graph.outputs) hold(output.value);
      stages_.push_back(make_gpu_stage(gpu, std::move(segment), resident));
    } else {
      for (const Node& node : segment.graph.nodes) std::ranges::for_each(node.outputs, hold);
      stages_.push_back(make_host_stage(std::move(segment)));
    }
  }
}

void Pipeline::limit_passes_by(const Graph& part) {
  for (const Node& node : part.nodes) {
    const TensorType& type = part.type(node.outputs[0]);
    const Dim bytes = product(type.dims) * static_cast<int64_t>(element_size(type.dtype));
    const bool grows = bytes.mentions(kBatchSymbol) || (tokens_ && bytes.mentions(tokens_->index));
    if (grows && std::ranges::find(growing_bytes_, bytes) == growing_bytes_.end())
      growing_bytes_.push_back(bytes);
  }
}

void Pipeline::symbols_of_pass(Symbols call, int64_t rows, std::span<int64_t> symbols) const {
  std::ranges::copy(call, symbols.begin());
  const auto set_rows = [&](int64_t count) {
    symbols[kBatchSymbol] = count;
    if (tokens_) symbols[tokens_->index] = tokens_->most.evaluate(symbols);
  };
  set_rows(1);
  for (const Dim& bytes : growing_bytes_)
    rows = std::clamp<int64_t>(kMostValueBytes / std::max<int64_t>(bytes.evaluate(symbols), 1), 1,
                               rows);
  set_rows(rows);
}

int64_t Pipeline::bytes_of(ValueId value, Symbols symbols) const {
  return byte_size(graph_.type(value).dtype, evaluate(graph_.type(value).dims, symbols));
}

std::unique_ptr<Context> Pipeline::make_context(int threads) const {
  return std::make_unique<PipelineContext>(*this, threads);
}

std::vector<StepInfo> Pipeline::steps() const {
  std::vector<StepInfo> steps;
  for (const std::unique_ptr<Stage>& stage : stages_)
    std::ranges::move(stage->steps(), std::back_inserter(steps));
  // Our own symbol means nothing to the caller, who is shown the most that it can be.
  for (StepInfo& step : steps) {
    if (tokens_) std::ranges::replace(step.output.dims, Dim::symbol(tokens_->index), tokens_->most);
  }
  return steps;
}

MemoryUse Pipeline::memory_use(Symbols symbols) const {
  std::vector<int64_t> pass(graph_.symbols.size());
  symbols_of_pass(symbols, std::max<int64_t>(symbols[kBatchSymbol], 1), pass);
  MemoryUse total;
  for (const std::unique_ptr<Stage>& stage : stages_) {
    const MemoryUse use = stage->memory_use(pass);
    total.weight_bytes += use.weight_bytes;
    total.scratch_bytes += use.scratch_bytes;
  }
  for (const ValueId value : held_) total.scratch_bytes += bytes_of(value, pass);
  return total;
}

std::vector<Question> Pipeline::questions(Symbols symbols) const {
  std::vector<int64_t> pass(graph_.symbols.size());
  symbols_of_pass(symbols, std::max<int64_t>(symbols[kBatchSymbol], 1), pass);
  std::vector<Question> all;
  for (const std::unique_ptr<Stage>& stage : stages_)
    std::ranges::move(stage->questions(pass), std::back_inserter(all));
  return all;
}

TableReads Pipeline::table_reads() const {
  TableReads total;
  for (const std::unique_ptr<Stage>& stage : stages_) {
    const TableReads reads = stage->table_reads();
    total.from_device += reads.from_device;
    total.from_host += reads.from_host;
  }
  return total;
}

Peaks Pipeline::measure_peaks() const { return cuda::measure_peaks(gpu_); }

Buffer Pipeline::allocate_host(size_t bytes) const {
  return gpu_.allocate_pinned(static_cast<int64_t>(bytes)).host;
}

}  // namespace tael::cuda
