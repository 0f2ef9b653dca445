#pragma once

#include <cstdint>
#include <optional>
#include <string>

// The choice of a kernel for a Linear, by a rough model of what each would take. It changes only
// the speed: all of them add in the same order.

namespace tael::cuda {

struct Product {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t width = 0;
  int64_t run_length = 0;
};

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
  double cycles = 0;
};

// For kernels/linear_runs.cuh. Empty if the depth is too great for the room.
std::optional<LinearShape> best_shape_by_runs(const Product& product, const Room& room);

// For kernels/linear_tiles.cuh.
LinearShape best_shape_by_tiles(const Product& product, const Room& room);

}  // namespace tael::cuda
