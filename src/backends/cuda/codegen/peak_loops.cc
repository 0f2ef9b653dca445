#include "backends/cuda/codegen/peak_loops.h"

#include <fmt/format.h>

namespace tael::cuda {
namespace {

PeakLoop write_peak_loop(const Target& target, std::string_view call, double thread_operations) {
  constexpr int kLoopThreads = 256;
  constexpr int kBlocksOnEach = 4;
  Launch launch{.name = "peak",
                .blocks = kBlocksOnEach * target.multiprocessors,
                .threads = kLoopThreads,
                .shared_bytes = 16 << 10};
  launch.source = fmt::format(
      "using Index = unsigned;\nconstexpr int kThreads = {};\nconstexpr int kClusterSize = 1;\n"
      "constexpr int kArchitecture = {};\n\n#include \"peaks.cuh\"\n\n"
      "using namespace tael;\nusing namespace tael::gpu;\n\n"
      "extern \"C\" __global__ void __launch_bounds__(kThreads)\n"
      "peak(float* memory, long long turns, long long bytes) {{\n"
      "  extern __shared__ __align__(1024) char shared[];\n  {};\n}}\n",
      kLoopThreads, target.architecture, call);
  const double operations = thread_operations * launch.blocks * launch.threads;
  return {std::move(launch), operations};
}

}  // namespace

PeakLoop write_arithmetic_loop(const Target& target, Arithmetic kind) {
  if (kind == Arithmetic::Float32)
    return write_peak_loop(target, "multiply_floats(memory, turns)", 32);
  if (kind == Arithmetic::Half)
    return write_peak_loop(target, "multiply_on_cores<math::Float16, float>(memory, turns, shared)",
                           8192);
  return write_peak_loop(target, "multiply_on_cores<signed char, int>(memory, turns, shared)",
                         16384);
}

PeakLoop write_reading_loop(const Target& target) {
  return write_peak_loop(target, "read_memory(memory, turns, bytes)", 0);
}

}  // namespace tael::cuda
