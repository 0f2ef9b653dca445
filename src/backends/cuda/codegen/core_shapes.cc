// The shapes of kernels/linear_cores.cuh.

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cuda/codegen/linear_shapes.h"
#include "backends/cuda/codegen/operators.h"
#include "backends/cuda/codegen/source_text.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

constexpr int64_t kBlockWarps = kDefaultThreads / kWarpSize;
constexpr int64_t kPanelSteps = 4;

// With this much, two blocks fit on a multiprocessor, and a kernel can start beside the one before.
constexpr int64_t kHalfOfSharedBytes = 112 << 10;

constexpr double kStepLatency = 33;  // In cycles, as are the next two.
constexpr double kSlabOverhead = 120;
constexpr double kCyclesToFinishAnElement = 0.7;

// The template arguments of LinearByCores.
struct CoresShape {
  int64_t column_warps;
  int64_t warp_tiles;
  int64_t row_warps;
  int64_t warp_rows;
  bool by_warpgroups = false;
  int64_t slab_panels = 1;
  int64_t stages = 1;

  int64_t columns() const { return 16 * column_warps * warp_tiles; }
  int64_t rows() const { return row_warps * warp_rows; }
  int64_t panel_bytes() const { return gpu::kPanelLineBytes * (rows() + columns()); }
  int64_t row_slab_bytes() const { return stages * slab_panels * rows() * gpu::kPanelLineBytes; }
  int64_t weight_bytes() const { return stages * slab_panels * columns() * gpu::kPanelLineBytes; }
  int64_t sum_bytes() const { return 4 * rows() * (columns() + 4); }
};

constexpr std::array kCoresShapes{
    CoresShape{1, 1, 1, 8},         CoresShape{1, 1, 2, 8},        CoresShape{1, 1, 4, 8},
    CoresShape{2, 1, 2, 8},         CoresShape{2, 1, 4, 8},        CoresShape{2, 1, 4, 16},
    CoresShape{4, 1, 2, 16},        CoresShape{2, 2, 4, 16},       CoresShape{4, 2, 2, 32},
    CoresShape{4, 2, 2, 64},        CoresShape{4, 1, 2, 64, true}, CoresShape{8, 1, 1, 64, true},
    CoresShape{8, 1, 1, 128, true}, CoresShape{8, 2, 1, 64, true}, CoresShape{8, 2, 1, 128, true},
};

int64_t panel_count(const Product& product) {
  return ceil_div(product.depth * static_cast<int64_t>(element_size(product.dtype)),
                  gpu::kPanelLineBytes);
}

// Of one panel, once it is in shared memory.
double panel_cycles(const CoresShape& shape) {
  const auto steps = static_cast<double>(kPanelSteps * shape.rows() * shape.columns()) / (8 * 16);
  if (shape.by_warpgroups) return steps * (shape.warp_rows == 64 ? 1.2 : 1.05);
  const auto loaded =
      static_cast<double>(shape.column_warps * shape.row_warps *
                          (16 * shape.warp_tiles + shape.warp_rows) * gpu::kPanelLineBytes);
  return std::max({kPanelSteps * kStepLatency, 1.7 * steps, loaded / kSharedBytesPerCycle});
}

double tile_cycles(const Product& product, const CoresShape& shape, double fetching) {
  const int64_t panels = panel_count(product);
  const int64_t elements = std::min(shape.rows(), product.rows) * shape.columns();
  return static_cast<double>(panels) * std::max(panel_cycles(shape), fetching) +
         kSlabOverhead * static_cast<double>(ceil_div(panels, shape.slab_panels)) +
         kCyclesToFinishAnElement * static_cast<double>(elements);
}

double kernel_cycles(const Product& product, const CoresShape& shape, int64_t resident_blocks,
                     const Target& target) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double load = real(product.tiles(shape.rows(), shape.columns())) / target.multiprocessors;
  const bool shares = load > 1 && resident_blocks > 1;

  // The first weights come while the kernel before runs, and slabs in flight hide the latency.
  const double ahead = real(std::max<int64_t>(shape.stages - 1, 1) * shape.slab_panels);
  const double late_weights = load > 1 ? 1 : std::max(1 - ahead / real(panel_count(product)), 0.0);
  const double lines =
      real(std::min(shape.rows(), product.rows)) + late_weights * real(shape.columns());
  const double fetching = lines * gpu::kPanelLineBytes / kCacheBytesPerCycle;
  const double waiting = 1.5 * kCacheLatencyCycles / (shares ? 2 * ahead : ahead);
  const double tile =
      tile_cycles(product, shape, std::max(fetching, waiting)) + fetching * real(shape.slab_panels);

  // A block that fills its multiprocessor starts later. Blocks that do not may be put two on one
  // while others idle, but each then hides the other's pauses.
  if (resident_blocks == 1) return 2 * kCacheLatencyCycles + std::ceil(load) * tile;
  return kCacheLatencyCycles + (shares ? 0.75 * (load + 1) : 1 + load / 2) * tile;
}

// Few large slabs for a small tile, whose time goes to barriers; else a panel at a time.
CoresShape with_slabs_in(int64_t bytes, const Product& product, CoresShape shape) {
  constexpr int64_t kLeastStages = 4;
  constexpr int64_t kMostSlabPanels = 4;
  constexpr int64_t kMostLinesInOneSlab = 128;
  const int64_t fitting = std::max<int64_t>(bytes / shape.panel_bytes(), 2);
  if (fitting >= panel_count(product) && !shape.by_warpgroups &&
      std::min(shape.rows(), product.rows) * panel_count(product) <= kMostLinesInOneSlab) {
    shape.slab_panels = panel_count(product);
  } else if (!shape.by_warpgroups) {
    shape.slab_panels = std::min(std::clamp<int64_t>(fitting / kLeastStages, 1, kMostSlabPanels),
                                 panel_count(product));
  }
  const int64_t slabs = ceil_div(panel_count(product), shape.slab_panels);
  shape.stages = slabs == 1 ? 1 : std::min(fitting / shape.slab_panels, slabs + 1);
  return shape;
}

LinearShape describe_shape(const Product& product, const CoresShape& shape) {
  return {.kernel = fmt::format("linear_by_{} {}x{} in {} stages, {}",
                                shape.by_warpgroups ? "warpgroups" : "cores", shape.rows(),
                                shape.columns(), shape.stages, dtype_name(product.dtype)),
          .file = "linear_cores.cuh",
          .type = fmt::format("LinearByCores<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}>",
                              type_text(product.dtype), product.depth, product.width,
                              shape.column_warps, shape.warp_tiles, shape.row_warps,
                              shape.warp_rows, shape.slab_panels, shape.stages, shape.by_warpgroups,
                              std::min(shape.rows(), product.rows)),
          .threads = kDefaultThreads,
          .resident_blocks = 1,
          .tiles = product.tiles(shape.rows(), shape.columns()),
          .weight_bytes = shape.weight_bytes()};
}

}  // namespace

std::vector<LinearShape> shapes_by_cores(const Product& product, const Target& target) {
  std::vector<LinearShape> shapes;
  for (const CoresShape& tile : kCoresShapes) {
    const bool too_large = tile.rows() >= 2 * round_up(product.rows, 8) ||
                           tile.columns() >= 2 * round_up(product.width, 16);
    if (too_large || (tile.by_warpgroups && target.architecture != 90)) continue;
    for (const int64_t resident_blocks : {2, 1}) {
      const int64_t bytes = resident_blocks == 1
                                ? target.shared_bytes
                                : std::min<int64_t>(kHalfOfSharedBytes, target.shared_bytes);
      const CoresShape shape = with_slabs_in(bytes, product, tile);
      LinearShape described = describe_shape(product, shape);
      // The weights come last, and the sums may run on into them.
      described.scratch_bytes = std::max(shape.row_slab_bytes(),
                                         round_up(shape.sum_bytes() - shape.weight_bytes(), 1024));
      if (described.scratch_bytes + described.weight_bytes > bytes ||
          (resident_blocks == 2 && shape.warp_tiles * shape.warp_rows > 128) ||
          std::ranges::count(shapes, described.kernel, &LinearShape::kernel) > 0)
        continue;

      described.resident_blocks = static_cast<int>(resident_blocks);
      described.cycles = kernel_cycles(product, shape, resident_blocks, target);
      shapes.push_back(std::move(described));
    }
  }
  return shapes;
}

LinearShape held_shape_by_cores(const Product& product) {
  const int64_t column_tiles = ceil_div(product.width, 16);
  const int64_t row_tiles = ceil_div(product.rows, 8);
  const int64_t column_warps = std::min(column_tiles, kBlockWarps);
  const int64_t row_warps = std::min(row_tiles, kBlockWarps / column_warps);
  const CoresShape shape{column_warps, ceil_div(column_tiles, column_warps),
                         row_warps,    8 * ceil_div(row_tiles, row_warps),
                         false,        panel_count(product)};
  LinearShape described = describe_shape(product, shape);
  described.scratch_bytes = std::max(shape.row_slab_bytes(), shape.sum_bytes());
  described.cycles =
      tile_cycles(product, shape, 0) +
      static_cast<double>(shape.rows() * product.depth) * kCyclesToFinishAnElement / 4 +
      static_cast<double>(shape.weight_bytes()) / kCacheBytesPerCycle / 2;
  return described;
}

}  // namespace tael::cuda
