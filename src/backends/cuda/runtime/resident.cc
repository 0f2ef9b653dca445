#include "backends/cuda/runtime/resident.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "backends/cuda/runtime/answers.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

constexpr int64_t kLineWords = 16;  // What each side writes has cache lines of its own.
constexpr int kLooksBetweenQueries = 1 << 20;

// Moves a line from this core's cache to the one that the GPU reads sooner. Processors that lack
// the instruction ignore it.
void demote([[maybe_unused]] const gpu::Word& word) {
#ifdef __x86_64__
  asm volatile("cldemote %0" ::"m"(word));
#endif
}

// Four words in two stores. Each word is aligned, and so is written whole.
void put_four(const std::byte* values, uint32_t tag, gpu::Word* words) {
  WordHalves bits;
  std::memcpy(&bits, values, sizeof bits);
  const WordHalves tags{tag, tag, tag, tag};
  *reinterpret_cast<volatile WordHalves*>(words) = __builtin_shufflevector(bits, tags, 0, 4, 1, 5);
  *reinterpret_cast<volatile WordHalves*>(words + 2) =
      __builtin_shufflevector(bits, tags, 2, 6, 3, 7);
}

}  // namespace

Resident::Resident(const GpuAssets& assets, const Planner& planner, const Routine& routine)
    : gpu_(assets.gpu()),
      planner_(planner),
      function_(assets.function(routine.launches[0])),
      launch_(routine.launches[0]),
      stream_(gpu_.make_stream()),
      mailbox_(lay_out_mailbox(planner.segment()).value()),
      last_kept_(Buffer::allocate(mailbox_.kept_bytes)),
      answer_order_(routine.answer_order) {
  pinned_ = gpu_.allocate_pinned(lay_out() * sizeof(gpu::Word));
  words()[ended_word_] = 1;
  for (const Argument& argument : launch_.arguments)
    addresses_.push_back(address_of(assets, argument));
  for (CUdeviceptr& address : addresses_) arguments_.push_back(&address);
}

Resident::~Resident() {
  std::atomic_ref(words()[gpu::kStopWord]).store(1);
  driver().cuStreamSynchronize(stream_.get());
}

int64_t Resident::lay_out() {
  const Graph& graph = planner_.segment().graph;
  const auto shape_of = [&](ValueId value) { return evaluate(graph.type(value).dims, kOneRow); };
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const ValueId value = graph.inputs[index].value;
    const int64_t offset = mailbox_.offsets[index];
    (offset < mailbox_.first_kept_byte ? polled_ : kept_)
        .push_back({value, byte_size(graph.type(value).dtype, shape_of(value)), offset});
  }
  kept_word_ = gpu::first_kept_word(static_cast<int>(mailbox_.polled_words));
  ended_word_ = kept_word_ + round_up(mailbox_.kept_bytes / gpu::kWordBytes, kLineWords);
  fault_word_ = ended_word_ + 1;
  int64_t end = fault_word_ + 1;
  for (const Output& output : graph.outputs) {
    const size_t size = element_size(graph.type(output.value).dtype);
    outputs_.push_back({output.value, shape_of(output.value).elements(), size, end});
    end = round_up(end + outputs_.back().elements * gpu::answer_words(static_cast<int>(size)),
                   kLineWords);
  }
  return end;
}

CUdeviceptr Resident::address_of(const GpuAssets& assets, const Argument& argument) const {
  const auto word = [&](int64_t index) { return pinned_.address + index * sizeof(gpu::Word); };
  switch (argument.kind) {
    case Argument::Kind::Weights: return assets.address(argument.weights);
    case Argument::Kind::Mailbox: return word(0);
    case Argument::Kind::Answer: return word(outputs_[argument.index].first_word);
    case Argument::Kind::Faults: return word(fault_word_);
    case Argument::Kind::Ended: return word(ended_word_);
    case Argument::Kind::Pause: return gpu_.pause_address();
    default: fail(ErrorCode::Internal, "a resident kernel has an argument of an unknown kind");
  }
}

bool Resident::keep(const StageCall& call, const Sent& input) {
  const int64_t offset = input.offset - mailbox_.first_kept_byte;
  const void* const bytes = call.values[input.value];
  if (std::memcmp(last_kept_.data() + offset, bytes, input.bytes) == 0) return false;
  std::memcpy(last_kept_.data() + offset, bytes, input.bytes);
  std::memcpy(pinned_.host.data() + kept_word_ * gpu::kWordBytes + offset, bytes, input.bytes);
  return true;
}

void Resident::post(const StageCall& call) {
  gpu::Word* const first = words() + gpu::kFirstPolledWord;
  gpu::Word* next = first;
  const gpu::Word tag = gpu::Word{tag_} << 32;
  const auto send = [&](const std::byte* bytes, size_t count) {
    uint32_t bits = 0;
    std::memcpy(&bits, bytes, count);
    std::atomic_ref(*next++).store(tag | bits, std::memory_order_relaxed);
  };
  for (const Sent& input : polled_) {
    const auto* bytes = static_cast<const std::byte*>(call.values[input.value]);
    while (next < first + input.offset / 4) send(bytes, 0);
    int64_t done = 0;
    for (; done + 16 <= input.bytes; done += 16, next += 4) put_four(bytes + done, tag_, next);
    for (; done + 4 <= input.bytes; done += 4) send(bytes + done, 4);
    if (done < input.bytes) send(bytes + done, input.bytes - done);
  }
  if (!kept_.empty()) {
    bool changed = false;
    for (const Sent& input : kept_) changed |= keep(call, input);
    std::atomic_ref(*next++).store(tag | (changed ? 1 : 0), std::memory_order_release);
  }
  for (const gpu::Word* line = first; line < next; line += kLineWords / 2) demote(*line);
}

bool Resident::start() {
  const Gpu::Scope scope(gpu_);
  words()[gpu::kFirstTagWord] = tag_;
  words()[ended_word_] = 0;
  const CUresult result =
      driver().cuLaunchKernel(function_, launch_.blocks, 1, 1, launch_.threads, 1, 1,
                              launch_.shared_bytes, stream_.get(), arguments_.data(), nullptr);
  if (result != CUDA_SUCCESS) words()[ended_word_] = 1;
  return result == CUDA_SUCCESS;
}

bool Resident::await_answer() const {
  const std::atomic_ref answer(words()[outputs_[answer_order_[0]].first_word]);
  const std::atomic_ref ended(words()[ended_word_]);
  while (true) {
    for (int looks = 0; looks < kLooksBetweenQueries; ++looks) {
      const bool has_ended = ended != 0;
      if (answer >> 32 == tag_) return true;
      if (has_ended) return false;
    }
    const Gpu::Scope scope(gpu_);
    const CUresult state = driver().cuStreamQuery(stream_.get());
    if (state == CUDA_ERROR_NOT_READY) continue;
    // No kernel is there any more, so whatever it wrote has arrived.
    const bool ended_in_order = ended.exchange(1) != 0;
    check(state, "run the model on the GPU");
    if (answer >> 32 == tag_) return true;
    if (ended_in_order) return false;
    fail(ErrorCode::Internal, "a resident kernel ended without an answer");
  }
}

bool Resident::run(const StageCall& call) {
  if (gpu_.is_paused()) return false;
  ++tag_;
  post(call);
  while (!await_answer()) {
    if (gpu_.is_paused() || !start()) return false;
  }
  AnswerReader reader(stream_.get(), tag_);
  for (const int64_t index : answer_order_) {
    const Answered& output = outputs_[index];
    reader.read_elements(words() + output.first_word, output.elements, output.element_size,
                         call.values[output.value]);
  }
  if (planner_.may_reject()) reader.read_faults(words() + fault_word_, call.faults);
  return true;
}

}  // namespace tael::cuda
