#include "backends/cuda/runtime/timing.h"

#include <algorithm>
#include <array>
#include <limits>

#include "backends/cuda/codegen/peak_loops.h"
#include "backends/cuda/codegen/routines.h"

namespace tael::cuda {
namespace {

constexpr std::string_view kTiming = "time the GPU";

// A launch may run several steps at once. One with none moves inputs or answers, unless it is the
// whole model.
StepInfo describe_launch(const Graph& graph, const Routine& routine, const Launch& launch) {
  if (!launch.steps.empty()) {
    StepInfo info = launch.steps[0].info;
    if (launch.steps.size() > 1) info.name += fmt::format(" and {} more", launch.steps.size() - 1);
    return info;
  }
  const bool receives = routine.tile_rows == 0 && &launch == &routine.launches.front();
  const ValueId value =
      receives && !graph.inputs.empty() ? graph.inputs[0].value : graph.outputs[0].value;
  return {.output = graph.type(value),
          .kernel = routine.tile_rows > 0 ? "whole model"
                    : receives            ? "receive"
                                          : "answer"};
}

Work work_of_launch(const Graph& graph, const Routine& routine, const Launch& launch,
                    Symbols chunk) {
  Work work;
  for (const LaunchedStep& step : launch.steps) work += work_of(graph, *step.node, chunk);
  if (routine.tile_rows > 0) {
    for (const Node& node : graph.nodes) work += work_of(graph, node, chunk);
    work.value_bytes = 0;  // They stay in shared memory.
  }
  if (&launch == &routine.launches.front())
    work.bus_bytes = static_cast<double>(input_bytes(graph, chunk));
  for (const Output& output : graph.outputs) {
    const TensorType& type = graph.type(output.value);
    if (&launch == &routine.launches.back())
      work.bus_bytes += static_cast<double>(byte_size(type.dtype, evaluate(type.dims, chunk)));
  }
  return work;
}

// Runs work on a stream of its own several times, and gives the quickest.
class Stopwatch {
 public:
  explicit Stopwatch(const Gpu& gpu) : gpu_(gpu), stream_(gpu.make_stream()), marks_(gpu, 1) {}

  double best_of(FunctionRef<CUresult(CUstream)> enqueue) const {
    constexpr int kTries = 5;
    double best = std::numeric_limits<double>::infinity();
    for (int attempt = 0; attempt < kTries; ++attempt) {
      // The GPU is kept busy meanwhile, so that it does not wait for the host between the events.
      check(enqueue(stream_.get()), kTiming);
      marks_.record_start(stream_.get());
      check(enqueue(stream_.get()), kTiming);
      check(driver().cuEventRecord(marks_.after(0), stream_.get()), kTiming);
      check(driver().cuStreamSynchronize(stream_.get()), kTiming);
      best = std::min(best, marks_.seconds(0));
    }
    return best;
  }

  double best_of(const Launch& launch, CUdeviceptr memory, int64_t turns, int64_t bytes) const {
    const Kernel kernel = gpu_.load(launch);
    std::array<void*, 3> arguments{&memory, &turns, &bytes};
    return best_of([&](CUstream stream) {
      return driver().cuLaunchKernel(kernel.function, launch.blocks, 1, 1, launch.threads, 1, 1,
                                     launch.shared_bytes, stream, arguments.data(), nullptr);
    });
  }

 private:
  const Gpu& gpu_;
  Owned<CUstream> stream_;
  Marks marks_;
};

}  // namespace

Marks::Marks(const Gpu& gpu, size_t launches) {
  for (size_t count = 0; count <= launches; ++count) {
    CUevent event = nullptr;
    check(driver().cuEventCreate(&event, CU_EVENT_DEFAULT), kTiming);
    events_.push_back(gpu.own(event, driver().cuEventDestroy));
  }
}

void Marks::record_start(CUstream stream) const {
  check(driver().cuEventRecord(events_[0].get(), stream), kTiming);
}

double Marks::seconds(size_t launch) const {
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, events_[launch].get(), after(launch)), kTiming);
  return milliseconds / 1e3;
}

void add_launches(const Graph& graph, const Routine& routine, Symbols chunk, const Marks& marks,
                  Profile& profile) {
  for (size_t index = 0; index < routine.launches.size();) {
    const Launch& launch = routine.launches[index];
    double seconds = marks.seconds(index++);
    // A loop counts with the launch that starts it. Its first launch's time spans the earlier
    // turns.
    const auto loop = std::ranges::find(routine.loops, index, &Loop::first);
    while (loop != routine.loops.end() && index < loop->end) seconds += marks.seconds(index++);
    profile.add(
        &launch, [&] { return describe_launch(graph, routine, launch); }, seconds,
        work_of_launch(graph, routine, launch, chunk));
  }
}

Peaks measure_peaks(const Gpu& gpu) {
  constexpr int64_t kMemoryBytes = 256 << 20;
  constexpr int64_t kCopiedBytes = 16 << 20;
  constexpr int64_t kTurns = 1000;

  const DeviceMemory memory = gpu.allocate(kMemoryBytes);
  const PinnedMemory host = gpu.allocate_pinned(kCopiedBytes);
  const Gpu::Scope scope(gpu);
  const Stopwatch stopwatch(gpu);

  Peaks peaks;
  peaks.bus_bytes = kCopiedBytes / stopwatch.best_of([&](CUstream stream) {
    return driver().cuMemcpyHtoDAsync(memory.address, host.host.data(), kCopiedBytes, stream);
  });
  for (const Arithmetic kind : kArithmetics) {
    const PeakLoop loop = write_arithmetic_loop(gpu.target(), kind);
    const int64_t turns = kind == Arithmetic::Float32 ? 16 * kTurns : kTurns;
    peaks.operations[kind] = loop.operations * static_cast<double>(turns) /
                             stopwatch.best_of(loop.launch, memory.address, turns, 0);
  }
  const Launch reading = write_reading_loop(gpu.target()).launch;
  for (int64_t bytes = kMemoryBytes / 64; bytes <= kMemoryBytes; bytes *= 4) {
    const int64_t turns = 4 * kMemoryBytes / bytes;
    peaks.read_bytes[bytes] = static_cast<double>(turns * bytes) /
                              stopwatch.best_of(reading, memory.address, turns, bytes);
  }
  peaks.least_seconds = stopwatch.best_of(reading, memory.address, 0, 0);
  return peaks;
}

}  // namespace tael::cuda
