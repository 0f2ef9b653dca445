#pragma once

#include <cstdint>
#include <optional>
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
  int64_t piece_bytes = 0;   // Of NarrowRows in kernels/linear.cuh, or 0 if x is not in those.
  bool is_mapped = false;    // The copy engine can fetch x through a tensor map.
  bool adds_tensor = false;  // Its epilogue reads a value of its own size, such as a residual.
  bool rows_vary = false;    // Any number above half of `rows` is as likely.

  int64_t tiles(int64_t tile_rows, int64_t tile_columns) const;
  int64_t panels() const;  // Of kernels/tensor_cores.cuh.
};

// Of one multiprocessor.
constexpr int kSchedulers = 4;
constexpr double kCacheBytesPerCycle = 40;
constexpr double kSharedBytesPerCycle = 100;
constexpr double kCacheLatencyCycles = 600;

// With this much, two blocks fit on a multiprocessor, and a kernel can start beside the one before.
constexpr int64_t kHalfOfSharedBytes = 112 << 10;

constexpr double real(int64_t count) { return static_cast<double>(count); }

// What the kernel may use.
struct Room {
  int multiprocessors = 0;
  int64_t scratch_bytes = 0;
  enum class Rows { Stored, Computed, Shared } x = Rows::Stored;
};

struct LinearShape {
  std::string kernel;  // For `inspect`.
  std::string file;
  std::string type;  // The class in that file, with its template arguments.
  int threads = 0;
  int resident_blocks = 0;
  int64_t blocks = 0;
  int64_t scratch_bytes = 0;
  int64_t weight_bytes = 0;    // Of shared memory, besides the scratch.
  int64_t held_registers = 0;  // With so many, a thread can keep all its weights. 0 if it cannot.
  double cycles = 0;
  int64_t box_rows = 0;        // Of the tensor map that it takes x through, or 0 for none.
  bool copies_windows = true;  // It takes WindowRows, where others need a reader.
  bool awaits_inputs = false;  // As in StepCode.
};

// For kernels/linear_runs.cuh. None if the depth is too great for the room.
std::vector<LinearShape> shapes_by_runs(const Product& product, const Room& room);

// For kernels/linear_lanes.cuh. Empty unless the product has very few outputs.
std::optional<LinearShape> shape_by_lanes(const Product& product);

// For kernels/linear_tiles.cuh.
std::vector<LinearShape> shapes_by_tiles(const Product& product, const Room& room);

// In slab_shapes.cc, for kernels/linear_slabs.cuh. None unless the GPU is a Hopper, and the product
// has few tiles.
std::vector<LinearShape> shapes_by_slabs(const Product& product, const Target& target);

// The rest are in core_shapes.cc. For kernels/linear_cores.cuh and kernels/linear_warpgroups.cuh.
std::vector<LinearShape> shapes_by_cores(const Product& product, const Target& target);

// For kernels/linear_warps.cuh. It holds its weights if they take no more than `free_registers`.
LinearShape shape_by_warps(const Product& product, int64_t free_registers);

}  // namespace tael::cuda
