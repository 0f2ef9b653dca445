#include "backends/cuda/codegen/linear_shapes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "backends/cuda/codegen/operators.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

// A thread of LinearByRuns with one column fetches a whole run of this length ahead.
constexpr int64_t kHeldRunLength = 64;

// The template arguments of LinearByRuns.
struct RunsShape {
  int64_t thread_rows;
  int64_t thread_columns;
  int64_t row_groups;
  int64_t column_groups;

  int64_t rows() const { return thread_rows * row_groups; }
  int64_t columns() const { return thread_columns * column_groups; }
};

int64_t run_count(const Product& product) { return ceil_div(product.depth, product.run_length); }

int64_t scratch_bytes(const Product& product, const RunsShape& shape) {
  const int64_t row_quads = run_count(product) * (product.run_length / 4 + 1) | 1;
  return shape.rows() * (16 * row_quads + 4 * run_count(product) * shape.columns());
}

double cycles(const Product& product, const Room& room, const RunsShape& shape) {
  const int64_t runs = run_count(product);
  const int64_t warps = ceil_div(runs * shape.row_groups * shape.column_groups, kWarpSize);
  const double span = real(std::min(product.run_length, round_up(product.depth, 16)));

  const double arithmetic =
      span * std::max(4.0, 1.25 * real(ceil_div(warps, kSchedulers) * shape.thread_rows *
                                       shape.thread_columns));
  const int64_t lines_per_load = std::max<int64_t>(4, kWarpSize / shape.column_groups);
  const double loads =
      span / 4 * real(warps * (2 * shape.thread_rows + lines_per_load * shape.thread_columns));
  const double weights = real(4 * product.depth * shape.columns()) / kCacheBytesPerCycle;
  const bool is_shared = room.x == Room::Rows::Shared;
  const double staging = real(4 * product.depth * shape.rows()) /
                         (is_shared ? kSharedBytesPerCycle : kCacheBytesPerCycle);
  const double adding =
      real(ceil_div(shape.rows() * shape.columns(), kDefaultThreads) * (40 + 6 * runs));
  const double waiting = is_shared ? 150 : kCacheLatencyCycles;

  // A block that computes its rows mostly waits, so a second beside it costs nothing.
  const int64_t waves = ceil_div(product.tiles(shape.rows(), shape.columns()),
                                 room.multiprocessors * (room.x == Room::Rows::Computed ? 2 : 1));
  return real(waves) * (std::max({arithmetic, loads, weights}) + staging + adding + waiting);
}

// The template arguments of LinearByTiles, and the share of the peak rate that each reaches, alone
// on a multiprocessor and with others.
struct TilesShape {
  int64_t rows;
  int64_t columns;
  int64_t thread_rows;
  int64_t thread_columns;
  int64_t stages;
  int resident_blocks;
  double efficiency_alone;
  double efficiency;
};

constexpr int64_t kSlab = 16;
constexpr std::array kTilesShapes{
    TilesShape{64, 128, 8, 8, 4, 3, 0.58, 0.72},
    TilesShape{128, 64, 8, 8, 4, 3, 0.58, 0.70},
    TilesShape{64, 64, 8, 4, 4, 4, 0.56, 0.73},
    TilesShape{32, 64, 4, 4, 4, 4, 0.44, 0.56},
};

double cycles(const Product& product, const Room& room, const TilesShape& shape) {
  const int64_t waves = ceil_div(product.tiles(shape.rows, shape.columns), room.multiprocessors);
  // Starting and writing a tile take about as long as two slabs more.
  const int64_t products =
      shape.rows * shape.columns * (round_up(product.depth, kSlab) + 2 * kSlab);
  const double efficiency = waves > 1 ? shape.efficiency : shape.efficiency_alone;
  return 2 * kCacheLatencyCycles +
         static_cast<double>(waves * products) / (kSchedulers * kWarpSize * efficiency);
}

}  // namespace

int64_t Product::tiles(int64_t tile_rows, int64_t tile_columns) const {
  return ceil_div(rows, tile_rows) * ceil_div(width, tile_columns);
}

int64_t Product::panels() const {
  return ceil_div(byte_size(dtype, {depth}), gpu::kPanelLineBytes);
}

std::vector<LinearShape> shapes_by_runs(const Product& product, const Room& room) {
  const auto most_rows = static_cast<int64_t>(std::bit_ceil<uint64_t>(product.rows));
  const auto most_columns = static_cast<int64_t>(std::bit_ceil<uint64_t>(product.width));
  std::map<std::pair<int64_t, int64_t>, RunsShape> best_by_tile;
  const auto consider = [&](const RunsShape& shape) {
    if (shape.rows() > most_rows ||
        shape.columns() > std::min<int64_t>(most_columns, kDefaultThreads) ||
        run_count(product) * shape.row_groups * shape.column_groups > kDefaultThreads ||
        scratch_bytes(product, shape) > room.scratch_bytes)
      return;
    RunsShape& best =
        best_by_tile.try_emplace({shape.rows(), shape.columns()}, shape).first->second;
    if (cycles(product, room, shape) < cycles(product, room, best)) best = shape;
  };
  for (const int64_t thread_rows : {1, 2, 4, 8}) {
    for (const int64_t thread_columns : {1, 2, 4}) {
      for (int64_t row_groups = 1; row_groups <= 32; row_groups *= 2) {
        for (int64_t column_groups = kDefaultThreads; column_groups > 0; column_groups /= 2)
          consider({thread_rows, thread_columns, row_groups, column_groups});
      }
    }
  }

  std::vector<LinearShape> shapes;
  for (const auto& [tile, shape] : best_by_tile) {
    shapes.push_back(
        {.kernel = fmt::format("linear_by_runs {}x{}", shape.rows(), shape.columns()),
         .file = "linear_runs.cuh",
         .type = fmt::format("LinearByRuns<{}, {}, {}, {}, {}, {}, {}>", product.depth,
                             product.width, product.run_length, shape.thread_rows,
                             shape.thread_columns, shape.row_groups, shape.column_groups),
         .threads = kDefaultThreads,
         .resident_blocks = 2,
         .blocks = product.tiles(shape.rows(), shape.columns()),
         .scratch_bytes = scratch_bytes(product, shape),
         .held_registers =
             shape.thread_columns == 1 && product.run_length == kHeldRunLength &&
                     product.tiles(shape.rows(), shape.columns()) <= room.multiprocessors
                 ? kHeldRunLength
                 : 0,
         .cycles = cycles(product, room, shape),
         .copies_windows = false});
  }
  return shapes;
}

std::optional<LinearShape> shape_by_lanes(const Product& product) {
  const int64_t runs = run_count(product);
  if (product.rows * product.width * runs > kWarpSize || product.run_length > kHeldRunLength)
    return std::nullopt;
  return LinearShape{
      .kernel = "linear_by_lanes",
      .file = "linear_lanes.cuh",
      .type = fmt::format("LinearByLanes<{}, {}, {}, {}>", product.depth, product.width,
                          product.run_length, product.rows),
      .threads = kDefaultThreads,
      .resident_blocks = kDefaultResidentBlocks,
      .scratch_bytes = 16 * (product.rows + product.width) * runs * (product.run_length / 4 + 1),
      .held_registers = ceil_div(product.width * runs * product.run_length, kDefaultThreads),
      .cycles = 300 + 4 * static_cast<double>(std::min(product.depth, product.run_length))};
}

std::vector<LinearShape> shapes_by_tiles(const Product& product, const Room& room) {
  std::vector<LinearShape> shapes;
  for (const TilesShape& shape : kTilesShapes) {
    const int64_t slab_bytes = 4 * kSlab * (shape.rows + shape.columns + 12);
    shapes.push_back(
        {.kernel = fmt::format("linear_by_tiles {}x{}", shape.rows, shape.columns),
         .file = "linear_tiles.cuh",
         .type = fmt::format("LinearByTiles<{}, {}, {}, {}, {}, {}, {}, {}, {}>", product.depth,
                             product.width, product.run_length, shape.rows, shape.columns,
                             shape.thread_rows, shape.thread_columns, kSlab, shape.stages),
         .threads = static_cast<int>(shape.rows / shape.thread_rows * shape.columns /
                                     shape.thread_columns),
         .resident_blocks = shape.resident_blocks,
         .blocks = product.tiles(shape.rows, shape.columns),
         .scratch_bytes = std::max(shape.stages * slab_bytes, 4 * shape.rows * (shape.columns + 8)),
         .cycles = cycles(product, room, shape)});
  }
  return shapes;
}

}  // namespace tael::cuda
