// The shapes of the products on the tensor cores.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "backends/cuda/codegen/linear_shapes.h"
#include "backends/cuda/codegen/operators.h"
#include "backends/cuda/codegen/source_text.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

constexpr double kStepLatency = 33;  // In cycles, as are the next two.
constexpr double kSlabOverhead = 120;
constexpr double kCyclesToFinishAnElement = 0.7;

// The template arguments of LinearByCores.
struct CoresShape {
  int64_t column_warps;
  int64_t warp_tiles;
  int64_t row_warps;
  int64_t warp_rows;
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
    CoresShape{1, 1, 1, 8},  CoresShape{1, 1, 2, 8},  CoresShape{1, 1, 4, 8},
    CoresShape{2, 1, 2, 8},  CoresShape{2, 1, 4, 8},  CoresShape{2, 1, 4, 16},
    CoresShape{4, 1, 2, 16}, CoresShape{2, 2, 4, 16}, CoresShape{4, 2, 2, 32},
    CoresShape{4, 2, 2, 64},
};

// To fetch one panel of so many rows of x. A warp's copy costs about the same whatever its size.
double row_cycles(const Product& product, int64_t rows) {
  constexpr double kCyclesForCopies = 12;
  return kCyclesForCopies *
         static_cast<double>(std::min(rows, product.rows) * gpu::kPanelLineBytes) /
         static_cast<double>(kWarpSize * std::max<int64_t>(product.piece_bytes, 4));
}

// Of one panel, once it is in shared memory.
double panel_cycles(const CoresShape& shape) {
  const auto steps =
      static_cast<double>(gpu::kPanelSteps * shape.rows() * shape.columns()) / (8 * 16);
  const auto loaded =
      static_cast<double>(shape.column_warps * shape.row_warps *
                          (16 * shape.warp_tiles + shape.warp_rows) * gpu::kPanelLineBytes);
  return std::max({gpu::kPanelSteps * kStepLatency, 1.7 * steps, loaded / kSharedBytesPerCycle});
}

double tile_cycles(const Product& product, const CoresShape& shape, double fetching) {
  const int64_t panels = product.panels();
  const int64_t elements = std::min(shape.rows(), product.rows) * shape.columns();
  return static_cast<double>(panels) * std::max(panel_cycles(shape), fetching) +
         kSlabOverhead * static_cast<double>(ceil_div(panels, shape.slab_panels)) +
         kCyclesToFinishAnElement * static_cast<double>(elements);
}

double kernel_cycles(const Product& product, const CoresShape& shape, int64_t resident_blocks,
                     const Target& target) {
  const double load = real(product.tiles(shape.rows(), shape.columns())) / target.multiprocessors;
  const bool shares = load > 1 && resident_blocks > 1;

  // The first weights come while the kernel before runs, and slabs in flight hide the latency.
  const double ahead = real(std::max<int64_t>(shape.stages - 1, 1) * shape.slab_panels);
  const double late_weights = load > 1 ? 1 : std::max(1 - ahead / real(product.panels()), 0.0);
  const double fetching = row_cycles(product, shape.rows()) + late_weights * real(shape.columns()) *
                                                                  gpu::kPanelLineBytes /
                                                                  kCacheBytesPerCycle;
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
  if (fitting >= product.panels() &&
      std::min(shape.rows(), product.rows) * product.panels() <= kMostLinesInOneSlab) {
    shape.slab_panels = product.panels();
  } else {
    shape.slab_panels =
        std::min(std::clamp<int64_t>(fitting / kLeastStages, 1, kMostSlabPanels), product.panels());
  }
  const int64_t slabs = ceil_div(product.panels(), shape.slab_panels);
  shape.stages = slabs == 1 ? 1 : std::min(fitting / shape.slab_panels, slabs + 1);
  return shape;
}

// Empty if the shape does not fit in shared memory.
std::optional<LinearShape> describe(const Product& product, const CoresShape& tile,
                                    int resident_blocks, const Target& target) {
  const int64_t bytes = resident_blocks == 1
                            ? target.shared_bytes
                            : std::min<int64_t>(kHalfOfSharedBytes, target.shared_bytes);
  const CoresShape shape = with_slabs_in(bytes, product, tile);
  // The weights come last, and the sums may run on into them.
  const int64_t scratch_bytes =
      std::max(shape.row_slab_bytes(), round_up(shape.sum_bytes() - shape.weight_bytes(), 1024));
  if (scratch_bytes + shape.weight_bytes() > bytes) return std::nullopt;
  return LinearShape{
      .kernel = fmt::format("linear_by_cores {}x{} in {} stages, {}", shape.rows(), shape.columns(),
                            shape.stages, dtype_name(product.dtype)),
      .file = "linear_cores.cuh",
      .type = fmt::format("LinearByCores<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}>",
                          type_text(product.dtype), product.depth, product.width,
                          shape.column_warps, shape.warp_tiles, shape.row_warps, shape.warp_rows,
                          shape.slab_panels, shape.stages, std::min(shape.rows(), product.rows)),
      .threads = kDefaultThreads,
      .resident_blocks = resident_blocks,
      .blocks = product.tiles(shape.rows(), shape.columns()),
      .scratch_bytes = scratch_bytes,
      .weight_bytes = shape.weight_bytes(),
      .cycles = kernel_cycles(product, shape, resident_blocks, target)};
}

// The template arguments of LinearByWarpgroups.
struct GroupsShape {
  int64_t row_tiles;
  int64_t width;
  bool takes_turns;

  int64_t columns() const { return width; }
  int64_t rows() const { return 64 * row_tiles * (takes_turns ? 1 : 2); }
  int64_t stage_bytes() const { return gpu::kPanelLineBytes * (rows() + columns()); }
  // With few sums, a second block fits beside it, which may be the next kernel's.
  int resident_blocks() const { return row_tiles * width <= 64 ? 2 : 1; }
};

constexpr std::array kGroupsShapes{
    GroupsShape{1, 32, true},   GroupsShape{1, 64, true},   GroupsShape{1, 96, true},
    GroupsShape{1, 128, true},  GroupsShape{2, 32, true},   GroupsShape{2, 64, true},
    GroupsShape{2, 128, true},  GroupsShape{2, 192, true},  GroupsShape{1, 64, false},
    GroupsShape{1, 96, false},  GroupsShape{1, 128, false}, GroupsShape{1, 192, false},
    GroupsShape{1, 256, false}, GroupsShape{2, 128, false}};

// The constants are fitted to times on an H200, for the products of BERT-base and ResNet-50.
double kernel_cycles(const Product& product, const GroupsShape& shape, const Target& target) {
  constexpr double kPanelProductsPerCycle = 36;
  constexpr double kFetchedBytesPerCycle = 64;
  constexpr double kPanelLatency = 215;
  constexpr double kStartCycles = 2000;

  const double copying = product.is_mapped ? 0 : 225 + 1.1 * row_cycles(product, shape.rows());
  const double multiplying =
      real(product.panels()) *
      std::max({real(shape.rows() * shape.columns()) / kPanelProductsPerCycle,
                real(shape.stage_bytes()) / kFetchedBytesPerCycle, kPanelLatency, copying});
  const double finishing =
      (product.adds_tensor ? 0.92 : 0.58) * real(64 * shape.row_tiles * shape.columns());
  const auto cycles_at = [&](int64_t eighths) {
    Product part = product;
    part.rows = product.rows * eighths / 8;
    const int64_t tiles =
        ceil_div(part.tiles(shape.rows(), shape.columns()), target.multiprocessors);
    // A second block beside it multiplies while this one finishes.
    if (shape.resident_blocks() == 2 && tiles > 1) {
      const double groups = shape.takes_turns ? 3.7 : 1.22;
      return finishing + real(tiles) * std::max(multiplying, (multiplying + finishing) / groups);
    }
    if (!shape.takes_turns) return real(tiles) * (multiplying + finishing);
    return real(tiles) * multiplying + finishing +
           real((tiles - 1) / 2) * std::max(finishing - multiplying, 0.0);
  };
  return kStartCycles + (product.rows_vary
                             ? (cycles_at(5) + cycles_at(6) + cycles_at(7) + 3 * cycles_at(8)) / 6
                             : cycles_at(8));
}

LinearShape describe(const Product& product, const GroupsShape& shape, const Target& target) {
  constexpr int kThreads = 384;
  constexpr int64_t kBarrierBytes = 16;  // For each stage.
  constexpr int64_t kMostStages = 12;
  const int64_t bytes = shape.resident_blocks() == 1 ? target.shared_bytes : kHalfOfSharedBytes;
  const int64_t stages = std::min(bytes / (shape.stage_bytes() + kBarrierBytes), kMostStages);
  return {
      .kernel = fmt::format("linear_by_warpgroups {}x{} {}, {}", shape.rows(), shape.columns(),
                            shape.takes_turns ? "in turns" : "shared", dtype_name(product.dtype)),
      .file = "linear_warpgroups.cuh",
      .type = fmt::format("LinearByWarpgroups<{}, {}, {}, {}, {}, {}, {}, {}>",
                          type_text(product.dtype), product.depth, product.width, shape.row_tiles,
                          shape.columns(), shape.takes_turns, stages, product.is_mapped),
      .threads = kThreads,
      .resident_blocks = shape.resident_blocks(),
      .blocks = std::min(product.tiles(shape.rows(), shape.columns()),
                         int64_t{shape.resident_blocks()} * target.multiprocessors),
      .weight_bytes = stages * (shape.stage_bytes() + kBarrierBytes),
      .cycles = kernel_cycles(product, shape, target),
      .box_rows = product.is_mapped ? shape.rows() : 0};
}

}  // namespace

std::vector<LinearShape> shapes_by_cores(const Product& product, const Target& target) {
  std::vector<LinearShape> shapes = shapes_by_slabs(product, target);
  const auto is_too_large = [&](const auto& tile, int64_t least_columns) {
    return tile.rows() >= 2 * round_up(product.rows, 8) ||
           tile.columns() >= 2 * round_up(product.width, least_columns);
  };
  for (const CoresShape& tile : kCoresShapes) {
    if (is_too_large(tile, 16)) continue;
    for (const int resident_blocks : {2, 1}) {
      std::optional<LinearShape> shape = describe(product, tile, resident_blocks, target);
      if (shape && std::ranges::count(shapes, shape->kernel, &LinearShape::kernel) == 0)
        shapes.push_back(*std::move(shape));
    }
  }
  for (const GroupsShape& tile : kGroupsShapes) {
    if (target.architecture == 90 && product.piece_bytes > 0 && !is_too_large(tile, 32))
      shapes.push_back(describe(product, tile, target));
  }
  return shapes;
}

LinearShape shape_by_warps(const Product& product, int64_t free_registers) {
  constexpr int64_t kMostTiles = 2;  // Of columns, for a warp at once.
  constexpr int64_t kMostHeldTiles = 4;
  constexpr int64_t kMostSumTiles = 8;  // Of 16 columns by 8 rows.
  constexpr double kOverheadCycles = 300;

  const int64_t steps =
      2 * ceil_div(product.depth * static_cast<int64_t>(element_size(product.dtype)), 64);
  const int64_t column_tiles = ceil_div(product.width, 16);
  const int64_t own_tiles = ceil_div(column_tiles, kDefaultWarps);
  const int64_t held_registers = (4 * steps + 2) * own_tiles;
  const bool held = own_tiles <= kMostHeldTiles && held_registers <= free_registers;
  const int64_t warp_tiles = held ? own_tiles : std::min(own_tiles, kMostTiles);
  const int64_t column_warps = std::min(ceil_div(column_tiles, warp_tiles), kDefaultWarps);
  const int64_t own_row_tiles = ceil_div(ceil_div(product.rows, 8), kDefaultWarps / column_warps);
  const int64_t row_tiles =
      std::min({own_row_tiles, kMostSumTiles / warp_tiles, kMostSumTiles / 2});

  const int64_t row_turns = ceil_div(own_row_tiles, row_tiles);
  const double chains = real(ceil_div(own_tiles, warp_tiles) * row_turns * steps) *
                        std::max(kStepLatency, 16 * real(warp_tiles * row_tiles));
  const double fetching = real(512 * steps * column_tiles) / kCacheBytesPerCycle;
  return {.kernel = fmt::format("linear_by_warps {}x{}{}, {}", 8 * row_tiles, 16 * warp_tiles,
                                held ? " from registers" : "", dtype_name(product.dtype)),
          .file = "linear_warps.cuh",
          .type = fmt::format("LinearByWarps<{}, {}, {}, {}, {}, {}, {}, {}>",
                              type_text(product.dtype), product.depth, product.width, product.rows,
                              column_warps, warp_tiles, row_tiles, held),
          .threads = kDefaultThreads,
          .resident_blocks = 2,
          .scratch_bytes = product.rows * 64 * (steps / 2 | 1),
          .held_registers = held ? held_registers : 0,
          .cycles =
              kOverheadCycles + (held ? chains : kCacheLatencyCycles + std::max(chains, fetching)) +
              real(product.rows * (product.depth + product.width)) * kCyclesToFinishAnElement / 2};
}

}  // namespace tael::cuda
