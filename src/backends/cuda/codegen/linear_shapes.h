#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backends/cuda/codegen/launch.h"

// The kernels that could compute a product, each with a rough estimate of its time. The choice
// changes only the speed: all those for one type add in the same order.

namespace tael::cuda {

struct Product {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t width = 0;
  int64_t run_length = 0;
  DType dtype = DType::F32;  // Of the weights.

  int64_t tiles(int64_t tile_rows, int64_t tile_columns) const;
};

// Of one multiprocessor.
constexpr int kSchedulers = 4;
constexpr double kCacheBytesPerCycle = 40;
constexpr double kSharedBytesPerCycle = 100;
constexpr double kCacheLatencyCycles = 600;

// What the kernel may use.
struct Room {
  int multiprocessors = 0;
  int64_t scratch_bytes = 0;
  bool x_is_in_shared_memory = false;
};

struct LinearShape {
  std::string kernel;  // For `inspect`.
  std::string file;
  std::string type;  // The class in that file, with its template arguments.
  int threads = 0;
  int resident_blocks = 0;
  int64_t tiles = 0;
  int64_t scratch_bytes = 0;
  int64_t weight_bytes = 0;  // Of shared memory, besides the scratch.
  double cycles = 0;
};

// For kernels/linear_runs.cuh. None if the depth is too great for the room.
std::vector<LinearShape> shapes_by_runs(const Product& product, const Room& room);

// For kernels/linear_tiles.cuh.
std::vector<LinearShape> shapes_by_tiles(const Product& product, const Room& room);

// For kernels/linear_cores.cuh, in core_shapes.cc: as a kernel of its own, and with all its weights
// in shared memory as a step of a whole model.
std::vector<LinearShape> shapes_by_cores(const Product& product, const Target& target);
LinearShape held_shape_by_cores(const Product& product);

}  // namespace tael::cuda
