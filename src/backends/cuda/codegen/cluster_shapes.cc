#include "backends/cuda/codegen/cluster_shapes.h"

#include <algorithm>
#include <ranges>

#include "backends/cuda/codegen/linear_shapes.h"
#include "backends/cuda/codegen/operators.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

constexpr int64_t kClusterWarps = ClusterLayout::kThreads / kWarpSize;
constexpr int64_t kBytesOfAllPieces = 16 * ClusterLayout::kThreads;  // One for each thread.
constexpr int64_t kWidestBlockOfUnits = 128;
constexpr int64_t kFreeRegisters = 88;  // Of a thread's 128, for sums, state and weights.

// A cluster lies within one group of about 18 multiprocessors, of which 16 can be counted on.
// A share of the GPU may have half a group.
int64_t clusters_at_once(const Target& target, int64_t size) {
  return std::max<int64_t>(target.multiprocessors / 9 * (16 / size) / 2, 1);
}

// Larger clusters keep more of R in registers, but fewer of them run at once.
int64_t most_blocks(const Recurrence& layer, const Target& target) {
  constexpr int64_t kMostBytesForEight = 1 << 20;
  const int64_t bytes = layer.width * layer.gates * layer.width * (layer.on_cores ? 2 : 4);
  const bool has_many_rows = !layer.on_cores && layer.rows > 4 * clusters_at_once(target, 16);
  const bool eight_do = bytes <= kMostBytesForEight * (has_many_rows ? 4 : 1);
  return std::min(eight_do ? 8 : 16, target.largest_cluster());
}

// The sizes in the next three functions are those of RecurrentProductByCores, and in the fourth of
// RecurrentProductByRuns. The kernels assert them.
int64_t own_tiles(const Recurrence& layer, int64_t units, int64_t parts) {
  return ceil_div(layer.gates * units / 16, kClusterWarps / parts);
}

// With few parts, every warp reads much of h. With many, their sums take room and time.
int64_t count_parts_on_cores(const Recurrence& layer, int64_t units) {
  return std::ranges::min(std::views::iota(int64_t{1}, int64_t{9}), {}, [&](int64_t parts) {
    return std::pair(own_tiles(layer, units, parts) * ceil_div(ceil_div(layer.width, 32), parts),
                     std::abs(parts - 4));
  });
}

// These two set the pieces and the bytes, and return how many sums a thread has.
int64_t divide_among_warps(const Recurrence& layer, ClusterLayout& layout) {
  const int64_t columns = layer.gates * layout.units;
  const int64_t pairs = ceil_div(layer.width, 32);
  const int64_t tiles = own_tiles(layer, layout.units, layout.parts);
  layout.pieces = 2 * tiles * ceil_div(pairs, layout.parts);
  const int64_t longest =
      std::max(layout.units * layout.cluster_size, 32 * round_up(pairs, layout.parts));
  layout.shared_bytes = 4 * layout.rows * (longest + 8 + layout.parts * (columns + 4));
  return 4 * tiles * ceil_div(layout.rows, 8);
}

int64_t divide_among_threads(const Recurrence& layer, ClusterLayout& layout) {
  const int64_t columns = layer.gates * layout.units;
  const int64_t own = ceil_div(columns, ClusterLayout::kThreads / layout.parts);
  layout.pieces = layer.run_length / 4 * own;
  const int64_t longest =
      ceil_div(layout.units * layout.cluster_size, layer.run_length) * (layer.run_length + 4);
  layout.shared_bytes = 4 * layout.rows * (2 * longest + layout.parts * columns);
  return own * (layout.rows + 4) + 6;
}

}  // namespace

std::optional<ClusterLayout> lay_out_cluster(const Recurrence& layer, const Target& target) {
  constexpr int64_t kExchangesBytes = 32;
  ClusterLayout layout;
  layout.units =
      round_up(ceil_div(layer.width, most_blocks(layer, target)), layer.on_cores ? 16 : 4);
  // The parts set the bits, and so on the tensor cores are found before the rows are looked at.
  layout.parts = layer.on_cores ? count_parts_on_cores(layer, layout.units)
                                : ceil_div(layer.width, layer.run_length);
  // Where each row has a cluster, a step is quickest if one warp advances all of a block's units.
  if (layer.on_cores && layer.rows <= clusters_at_once(target, 16) &&
      layer.width <= kWarpSize * target.largest_cluster())
    layout.units = std::min<int64_t>(layout.units, kWarpSize);
  layout.cluster_size = static_cast<int>(ceil_div(layer.width, layout.units));
  if (layout.cluster_size == 1 || layout.units > kWidestBlockOfUnits) return std::nullopt;

  const int64_t wanted = ceil_div(layer.rows, clusters_at_once(target, layout.cluster_size));
  int64_t sums = 0;
  for (layout.rows = std::min<int64_t>(wanted, layer.on_cores ? 16 : 10); layout.rows > 0;
       --layout.rows) {
    sums = layer.on_cores ? divide_among_warps(layer, layout) : divide_among_threads(layer, layout);
    layout.shared_bytes += kExchangesBytes;
    if (layout.shared_bytes <= target.shared_bytes) break;
  }
  if (layout.rows == 0) return std::nullopt;

  const int64_t state =
      ceil_div(layout.rows * layout.units, ClusterLayout::kThreads) * (6 + 2 * layer.gates);
  layout.in_registers = std::clamp<int64_t>((kFreeRegisters - sums - state) / 4, 1, layout.pieces);
  layout.in_shared = std::min(layout.pieces - layout.in_registers,
                              (target.shared_bytes - layout.shared_bytes) / kBytesOfAllPieces);
  layout.shared_bytes += layout.in_shared * kBytesOfAllPieces;
  return layout;
}

double float32_step_cycles(const Recurrence& layer, const ClusterLayout& layout,
                           const Target& target) {
  constexpr double kExchangingCycles = 1200;
  constexpr double kProductsPerCycle = 70;
  const int64_t passes =
      ceil_div(ceil_div(layer.rows, layout.rows), clusters_at_once(target, layout.cluster_size));
  const double multiplying =
      real(layout.rows * layer.gates * layout.units * layer.width) / kProductsPerCycle;
  const double reading =
      real(kBytesOfAllPieces) *
      (real(layout.in_shared) / kSharedBytesPerCycle +
       real(layout.pieces - layout.in_registers - layout.in_shared) / kCacheBytesPerCycle);
  return real(passes) * (kExchangingCycles + std::max(multiplying, reading));
}

}  // namespace tael::cuda
