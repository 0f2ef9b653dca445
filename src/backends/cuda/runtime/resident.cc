#include "backends/cuda/runtime/resident.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "backends/cuda/codegen/routines.h"
#include "backends/cuda/runtime/answers.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

constexpr int64_t kLineWords = 16;  // What each side writes has cache lines of its own.
constexpr int kLooksBetweenQueries = 1 << 20;

}  // namespace

Resident::Resident(const GpuAssets& assets, const Planner& planner, const Routine& routine)
    : gpu_(assets.gpu()),
      planner_(planner),
      function_(assets.function(routine.launches[0])),
      launch_(routine.launches[0]),
      stream_(gpu_.make_stream()) {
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
  int64_t end = gpu::kFirstInputWord;
  const auto port_of = [&](ValueId value) {
    const TensorType& type = graph.type(value);
    return Port{value, product(type.dims).evaluate(std::array<int64_t, 1>{1}),
                element_size(type.dtype), end};
  };
  for (const Input& input : graph.inputs) {
    inputs_.push_back(port_of(input.value));
    end += mailbox_words(graph, input);
  }
  ended_word_ = round_up(end, kLineWords);
  fault_word_ = ended_word_ + 1;
  end = fault_word_ + 1;
  for (const Output& output : graph.outputs) {
    const Port& port = outputs_.emplace_back(port_of(output.value));
    end += port.elements * gpu::answer_words(static_cast<int>(port.element_size));
  }
  return end;
}

CUdeviceptr Resident::address_of(const GpuAssets& assets, const Argument& argument) const {
  const auto word = [&](int64_t index) { return pinned_.address + index * sizeof(gpu::Word); };
  switch (argument.kind) {
    case Argument::Kind::Weights: return assets.address(argument.weights);
    case Argument::Kind::Request: return word(0);
    case Argument::Kind::Answer: return word(outputs_[argument.index].first_word);
    case Argument::Kind::Faults: return word(fault_word_);
    case Argument::Kind::Receipts: return word(ended_word_);
    case Argument::Kind::Pause: return gpu_.pause_address();
    default: fail(ErrorCode::Internal, "a resident kernel has an argument of an unknown kind");
  }
}

void Resident::post(const StageCall& call, const Port& input) {
  const auto* bytes = static_cast<const std::byte*>(call.values[input.value]);
  gpu::Word* next = words() + input.first_word;
  const auto send = [&](size_t count) {
    uint32_t bits = 0;
    std::memcpy(&bits, bytes, count);
    bytes += count;
    std::atomic_ref(*next++).store(gpu::Word{tag_} << 32 | bits, std::memory_order_relaxed);
  };
  size_t left = input.elements * input.element_size;
  for (; left >= 4; left -= 4) send(4);
  if (left > 0) send(left);
}

void Resident::start() {
  const Gpu::Scope scope(gpu_);
  words()[gpu::kFirstTagWord] = tag_;
  words()[ended_word_] = 0;
  check(driver().cuLaunchKernel(function_, 1, 1, 1, launch_.threads, 1, 1, launch_.shared_bytes,
                                stream_.get(), arguments_.data(), nullptr),
        "start a resident kernel");
}

bool Resident::await_answer() const {
  const std::atomic_ref answer(words()[outputs_[0].first_word]);
  const std::atomic_ref ended(words()[ended_word_]);
  while (true) {
    for (int looks = 0; looks < kLooksBetweenQueries; ++looks) {
      const bool has_ended = ended != 0;
      if (answer >> 32 == tag_) return true;
      if (has_ended) return false;
    }
    const Gpu::Scope scope(gpu_);
    const CUresult state = driver().cuStreamQuery(stream_.get());
    if (state != CUDA_ERROR_NOT_READY) check(state, "run the model on the GPU");
  }
}

bool Resident::run(const StageCall& call) {
  if (gpu_.is_paused()) return false;
  ++tag_;
  for (const Port& input : inputs_) post(call, input);
  while (!await_answer()) {
    if (gpu_.is_paused()) return false;
    start();
  }
  AnswerReader reader(stream_.get(), tag_);
  for (const Port& output : outputs_) {
    reader.read_elements(words() + output.first_word, output.elements, output.element_size,
                         call.values[output.value]);
  }
  if (planner_.may_reject()) reader.read_faults(words() + fault_word_, call.faults);
  return true;
}

}  // namespace tael::cuda
