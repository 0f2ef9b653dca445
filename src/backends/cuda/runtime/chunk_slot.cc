#include "backends/cuda/runtime/chunk_slot.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cuda/runtime/answers.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

constexpr int64_t kPinnedAlignment = 256;

// Below this, copying an input is quicker than asking the driver whether it is pinned.
constexpr int64_t kLeastBorrowedBytes = 8 << 10;
// From this size on, the copy engine repays the call that starts it. Once it is at work, the GPU's
// own reads of host memory are slow, and it pays for less.
constexpr int64_t kLeastEngineBytes = 1 << 20;
constexpr int64_t kLeastFurtherEngineBytes = 128 << 10;
constexpr int64_t kStagingPieceBytes = 256 << 10;

void copy_on_threads(ThreadPool& threads, const std::byte* from, int64_t bytes, std::byte* to) {
  if (bytes <= kStagingPieceBytes) {
    std::copy_n(from, bytes, to);
    return;
  }
  threads.for_each(ceil_div(bytes, kStagingPieceBytes), [&](int64_t piece, int) {
    const int64_t start = piece * kStagingPieceBytes;
    std::copy_n(from + start, std::min(kStagingPieceBytes, bytes - start), to + start);
  });
}

}  // namespace

ChunkSlot::ChunkSlot(const GpuAssets& assets, const Planner& planner, const Plan& plan, bool timed)
    : gpu_(assets.gpu()), planner_(planner), stream_(gpu_.make_stream()), symbols_(plan.capacity) {
  const Gpu::Pause pause(gpu_);
  if (plan.arena_bytes > 0) arena_ = gpu_.allocate(plan.arena_bytes);
  lay_out(planner.segment().graph, plan);
  const auto address = [&](const Argument& argument) { return address_of(assets, argument); };
  if (timed) {
    const auto launches = [](const Routine& routine) { return routine.launches.size(); };
    marks_ = Marks(gpu_, launches(*std::ranges::max_element(plan.routines, {}, launches)));
  }
  for (const Routine& routine : plan.routines) {
    buckets_.push_back(
        {LaunchGraph(assets, routine, stream_.get(), words_at(0), address, marks_),
         routine.tile_rows > 0, routine.reads_staging, &routine,
         std::vector<gpu::Word>(gpu::transfer_word(std::ssize(symbols_), std::ssize(inputs_)) -
                                gpu::kFirstSymbolWord)});
  }
}

ChunkSlot::~ChunkSlot() { abandon(); }

void ChunkSlot::lay_out(const Graph& graph, const Plan& plan) {
  int64_t end = 0;
  const auto take = [&](int64_t bytes) {
    return std::exchange(end, checked_add(end, round_up(bytes, kPinnedAlignment)));
  };
  const auto port_of = [&](ValueId value, bool is_input) {
    const TensorType& type = graph.type(value);
    const Dim elements = product(type.dims);
    const auto size = static_cast<int>(element_size(type.dtype));
    const int64_t stride = is_input ? size : gpu::kWordBytes * gpu::answer_words(size);
    return Port{value, elements, size,
                take(checked_multiply(elements.evaluate(plan.capacity), stride)),
                plan.storage.offsets[value]};
  };

  take(gpu::kWordBytes * gpu::transfer_word(std::ssize(symbols_), std::ssize(graph.inputs)));
  for (const Input& input : graph.inputs) inputs_.push_back(port_of(input.value, true));
  faults_offset_ = take(gpu::kWordBytes * plan.capacity[kBatchSymbol]);
  for (const Output& output : graph.outputs) outputs_.push_back(port_of(output.value, false));
  pinned_ = gpu_.allocate_pinned(end);
}

CUdeviceptr ChunkSlot::address_of(const GpuAssets& assets, const Argument& argument) const {
  switch (argument.kind) {
    case Argument::Kind::Weights: return assets.address(argument.weights);
    case Argument::Kind::Arena:
    case Argument::Kind::TensorMap: return arena_.address + argument.index;
    case Argument::Kind::PinnedRequest: return pinned_.address;
    case Argument::Kind::Staging: return pinned_.address + inputs_[argument.index].pinned_offset;
    case Argument::Kind::Answer: return pinned_.address + outputs_[argument.index].pinned_offset;
    case Argument::Kind::Faults: return pinned_.address + faults_offset_;
    default: fail(ErrorCode::Internal, "a kernel has an argument of an unknown kind");
  }
}

gpu::Word* ChunkSlot::words_at(int64_t offset) const {
  return pinned_.host.as<gpu::Word>() + offset / gpu::kWordBytes;
}

std::byte* ChunkSlot::chunk_of(const StageCall& call, const Port& port, int64_t elements) const {
  const int64_t before = first_row_ == 0 ? 0 : elements / symbols_[kBatchSymbol] * first_row_;
  return static_cast<std::byte*>(call.values[port.value]) + before * port.element_size;
}

void ChunkSlot::send_input(const StageCall& call, const Port& port, gpu::Word* transfer) {
  const int64_t elements = port.elements.evaluate(symbols_);
  int64_t bytes = elements * port.element_size;
  const std::byte* data = chunk_of(call, port, elements);

  std::optional<CUdeviceptr> source;
  if (bytes >= kLeastBorrowedBytes && !in_flight_->reads_staging)
    source = gpu_.pinned_address(data, bytes);
  if (!source) {
    std::byte* staged = pinned_.host.data() + port.pinned_offset;
    copy_on_threads(call.threads, data, bytes, staged);
    data = staged;
    source = pinned_.address + port.pinned_offset;
  }

  const CUdeviceptr destination = arena_.address + port.arena_offset;
  if (!in_flight_->is_whole_model &&
      bytes >= (uses_engine_ ? kLeastFurtherEngineBytes : kLeastEngineBytes)) {
    uses_engine_ = true;
    check(driver().cuMemcpyHtoDAsync(destination, data, bytes, stream_.get()),
          "copy an input to the GPU");
    bytes = 0;
  }
  transfer[gpu::kSourceWord] = *source;
  transfer[gpu::kDestinationWord] = destination;
  transfer[gpu::kBytesWord] = bytes;
}

void ChunkSlot::next_tag() {
  if (++tag_ != 0) return;
  // An answer from the last time round would pass for a new one.
  std::memset(words_at(faults_offset_), 0, pinned_.host.size() - faults_offset_);
  tag_ = 1;
}

void ChunkSlot::start(const StageCall& call, Symbols chunk, int64_t first_row) {
  std::ranges::copy(chunk, symbols_.begin());
  first_row_ = first_row;
  in_flight_ = &buckets_[std::min<size_t>(planner_.bucket_of(chunk), buckets_.size() - 1)];
  uses_engine_ = false;
  next_tag();
  if (!marks_.empty()) marks_.record_start(stream_.get());

  gpu::Word* request = words_at(0);
  request[gpu::kTagWord] = tag_;
  std::ranges::copy(chunk, request + gpu::kFirstSymbolWord);
  for (int index = 0; index < std::ssize(inputs_); ++index)
    send_input(call, inputs_[index], request + gpu::transfer_word(std::ssize(chunk), index));

  // Changing a graph's argument costs half a microsecond.
  std::vector<gpu::Word>& last = in_flight_->last_request;
  const std::span words(request + gpu::kFirstSymbolWord, last.size());
  in_flight_->graph.launch(chunk, in_flight_->is_whole_model || !std::ranges::equal(words, last));
  std::ranges::copy(words, last.begin());
}

void ChunkSlot::finish(const StageCall& call) {
  if (in_flight_ == nullptr) return;
  const Routine& routine = *std::exchange(in_flight_, nullptr)->routine;
  AnswerReader reader(stream_.get(), tag_);
  bool answered = planner_.may_reject();
  for (const Port& port : outputs_) {
    const int64_t elements = port.elements.evaluate(symbols_);
    reader.read_elements(words_at(port.pinned_offset), elements, port.element_size,
                         chunk_of(call, port, elements));
    answered |= elements > 0;
  }
  if (planner_.may_reject())
    reader.read_faults(words_at(faults_offset_),
                       faults_of(call.faults, first_row_, symbols_[kBatchSymbol]));
  // Only an answer shows that the inputs have been read.
  if (!answered) sleep_on_stream(stream_.get(), [] { return false; });
  if (marks_.empty()) return;
  check(driver().cuStreamSynchronize(stream_.get()), "run the model on the GPU");
  add_launches(planner_.segment().graph, routine, symbols_, marks_, *call.profile);
}

void ChunkSlot::abandon() noexcept {
  in_flight_ = nullptr;
  driver().cuStreamSynchronize(stream_.get());
}

}  // namespace tael::cuda
