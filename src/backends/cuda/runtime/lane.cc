#include "backends/cuda/runtime/lane.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cuda/runtime/answers.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

constexpr int64_t kPinnedAlignment = 256;
constexpr int64_t kWordBytes = sizeof(gpu::Word);

// Below this, copying an input is quicker than asking the driver whether it is pinned.
constexpr int64_t kLeastBorrowedBytes = 8 << 10;
// From this size on, the copy engine repays the call that starts it.
constexpr int64_t kLeastEngineBytes = 1 << 20;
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

Lane::Lane(const GpuAssets& assets, const Planner& planner, const Plan& plan)
    : gpu_(assets.gpu()), planner_(planner), stream_(gpu_.make_stream()), symbols_(plan.capacity) {
  const Gpu::Pause pause(gpu_);
  if (plan.arena_bytes > 0) arena_ = gpu_.allocate(plan.arena_bytes);
  lay_out(planner.segment().graph, plan);
  for (const Routine& routine : plan.routines) {
    buckets_.push_back({build_graph(assets, routine), routine.launches[0].blocks, routine.tile_rows,
                        routine.cluster_size, routine.reads_staging});
  }
}

Lane::~Lane() { abandon(); }

void Lane::lay_out(const Graph& graph, const Plan& plan) {
  int64_t end = 0;
  const auto take = [&](int64_t bytes) {
    return std::exchange(end, checked_add(end, round_up(bytes, kPinnedAlignment)));
  };
  const auto port_of = [&](ValueId value, bool is_input) {
    const TensorType& type = graph.type(value);
    const Dim elements = product(type.dims);
    const auto size = static_cast<int>(element_size(type.dtype));
    const int64_t stride = is_input ? size : kWordBytes * gpu::answer_words(size);
    return Port{value, elements, size,
                take(checked_multiply(elements.evaluate(plan.capacity), stride)),
                plan.storage.offsets[value]};
  };

  take(kWordBytes * gpu::kRequestCopies *
       gpu::request_stride(std::ssize(symbols_), std::ssize(graph.inputs)));
  for (const Input& input : graph.inputs) inputs_.push_back(port_of(input.value, true));
  faults_offset_ = take(kWordBytes * plan.capacity[kBatchSymbol]);
  int64_t most_blocks = 0;
  for (const Routine& routine : plan.routines)
    most_blocks = std::max<int64_t>(most_blocks, routine.launches[0].blocks);
  receipts_offset_ = take(kWordBytes * most_blocks);
  for (const Output& output : graph.outputs) outputs_.push_back(port_of(output.value, false));
  pinned_ = gpu_.allocate_pinned(end);
}

CUdeviceptr Lane::address_of(const GpuAssets& assets, const Argument& argument) const {
  switch (argument.kind) {
    case Argument::Kind::Weights: return assets.address(argument.weights);
    case Argument::Kind::Arena: return arena_.address + argument.index;
    case Argument::Kind::Request: return pinned_.address;
    case Argument::Kind::Staging: return pinned_.address + inputs_[argument.index].pinned_offset;
    case Argument::Kind::Answer: return pinned_.address + outputs_[argument.index].pinned_offset;
    case Argument::Kind::Faults: return pinned_.address + faults_offset_;
    case Argument::Kind::Receipts: return pinned_.address + receipts_offset_;
    case Argument::Kind::Pause: return gpu_.pause_address();
  }
  fail(ErrorCode::Internal, "a kernel has an argument of an unknown kind");
}

// Built node by node: capturing a stream would restrict what other threads may do meanwhile.
Owned<CUgraphExec> Lane::build_graph(const GpuAssets& assets, const Routine& routine) const {
  constexpr std::string_view kAction = "build a CUDA graph";
  CUgraph graph = nullptr;
  check(driver().cuGraphCreate(&graph, 0), kAction);
  const Owned<CUgraph> owner = gpu_.own(graph, driver().cuGraphDestroy);

  // From sm_90 on, a kernel may start while the one before runs: see await_previous_kernel.
  CUgraphEdgeData edge{};
  if (gpu_.target().architecture >= 90) {
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  }
  CUgraphNode previous = nullptr;
  for (const Launch& launch : routine.launches) {
    std::vector<CUdeviceptr> addresses(launch.arguments.size());
    std::vector<void*> arguments(launch.arguments.size());
    for (size_t index = 0; index < arguments.size(); ++index) {
      addresses[index] = address_of(assets, launch.arguments[index]);
      arguments[index] = &addresses[index];
    }
    const CUDA_KERNEL_NODE_PARAMS parameters{
        .func = assets.function(launch),
        .gridDimX = static_cast<unsigned>(launch.blocks),
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = static_cast<unsigned>(launch.threads),
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
        .kernelParams = arguments.data()};
    CUgraphNode node = nullptr;
    check(driver().cuGraphAddKernelNode(&node, graph, nullptr, 0, &parameters), kAction);
    if (previous != nullptr)
      check(driver().cuGraphAddDependencies_v2(graph, &previous, &node, &edge, 1), kAction);
    previous = node;
  }

  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), kAction);
  Owned<CUgraphExec> owned = gpu_.own(executable, driver().cuGraphExecDestroy);
  check(driver().cuGraphUpload(executable, stream_.get()), kAction);
  return owned;
}

gpu::Word* Lane::words_at(int64_t offset) const {
  return pinned_.host.as<gpu::Word>() + offset / kWordBytes;
}

std::byte* Lane::chunk_of(const StageCall& call, const Port& port, int64_t elements) const {
  const int64_t before = first_row_ == 0 ? 0 : elements / symbols_[kBatchSymbol] * first_row_;
  return static_cast<std::byte*>(call.values[port.value]) + before * port.element_size;
}

void Lane::send_input(const StageCall& call, const Port& port, gpu::Word* transfer) {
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
  if (in_flight_->tile_rows == 0 && bytes >= kLeastEngineBytes) {
    check(driver().cuMemcpyHtoDAsync(destination, data, bytes, stream_.get()),
          "copy an input to the GPU");
    bytes = 0;
  }
  transfer[gpu::kSourceWord] = *source;
  transfer[gpu::kDestinationWord] = destination;
  transfer[gpu::kBytesWord] = bytes;
}

void Lane::next_tag() {
  if (++tag_ != 0) return;
  // An answer from the last time round would pass for a new one.
  std::memset(words_at(faults_offset_), 0, pinned_.host.size() - faults_offset_);
  tag_ = 1;
}

void Lane::start(const StageCall& call, Symbols chunk, int64_t first_row) {
  std::ranges::copy(chunk, symbols_.begin());
  first_row_ = first_row;
  in_flight_ = &buckets_[std::min<size_t>(planner_.bucket_of(chunk), buckets_.size() - 1)];
  next_tag();

  gpu::Word* request = words_at(0);
  request[gpu::kTagWord] = tag_;
  std::ranges::copy(chunk, request + gpu::kFirstSymbolWord);
  for (int index = 0; index < std::ssize(inputs_); ++index)
    send_input(call, inputs_[index], request + gpu::transfer_word(std::ssize(chunk), index));
  const int stride = gpu::request_stride(std::ssize(chunk), std::ssize(inputs_));
  for (int copy = 1; copy < std::min<int64_t>(gpu::kRequestCopies, in_flight_->blocks); ++copy)
    std::copy_n(request, gpu::transfer_word(std::ssize(chunk), std::ssize(inputs_)),
                request + copy * stride);
  check(driver().cuGraphLaunch(in_flight_->graph.get(), stream_.get()), "run the model on the GPU");
}

void Lane::finish(const StageCall& call) {
  if (in_flight_ == nullptr) return;
  const Bucket& bucket = *std::exchange(in_flight_, nullptr);
  const int64_t rows = symbols_[kBatchSymbol];
  AnswerReader reader(stream_.get(), tag_);
  bool answered = planner_.may_reject();
  for (const Port& port : outputs_) {
    const int64_t elements = port.elements.evaluate(symbols_);
    reader.read_elements(words_at(port.pinned_offset), elements, port.element_size,
                         chunk_of(call, port, elements));
    answered |= elements > 0;
  }
  if (planner_.may_reject())
    reader.read_faults(words_at(faults_offset_), call.faults.subspan(first_row_, rows));
  if (bucket.tile_rows > 0) {
    const int64_t busy = ceil_div(rows, bucket.tile_rows) * bucket.cluster_size;
    reader.await(std::span(words_at(receipts_offset_), bucket.blocks).subspan(busy));
  }
  // Only an answer shows that the inputs have been read.
  if (!answered) check(driver().cuStreamSynchronize(stream_.get()), "run the model on the GPU");
}

void Lane::abandon() noexcept {
  in_flight_ = nullptr;
  driver().cuStreamSynchronize(stream_.get());
}

}  // namespace tael::cuda
