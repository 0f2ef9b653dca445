// The shapes of the products of kernels/linear_slabs.cuh.

#include <algorithm>
#include <bit>

#include "backends/cuda/codegen/linear_shapes.h"
#include "backends/cuda/codegen/source_text.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

constexpr int64_t kGroupRows = 64;
constexpr int kGroupThreads = 128;

// The template arguments of LinearBySlabs.
struct SlabsShape {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t slab_panels = 0;
  int64_t stages = 0;

  int64_t groups() const { return ceil_div(rows, kGroupRows); }
  int64_t stage_bytes() const { return slab_panels * (rows + columns) * gpu::kPanelLineBytes; }
  int64_t shared_bytes() const {
    constexpr int64_t kBarrierBytes = 16;  // For each stage.
    return std::max(stages * stage_bytes(), 4 * rows * (columns | 16)) + stages * kBarrierBytes +
           std::max<int64_t>(kGroupRows - rows, 0) * gpu::kPanelLineBytes;
  }
};

// With as long a ring as fits. Empty if that would be too short.
std::optional<SlabsShape> fit_slabs(const Product& product, int64_t rows, int64_t columns,
                                    int64_t bytes) {
  constexpr int64_t kLeastStages = 3;
  constexpr int64_t kLeastRingPanels = 8;
  constexpr int64_t kSlabLines = 256;
  SlabsShape shape{rows, columns};
  shape.slab_panels = static_cast<int64_t>(
      std::min(std::bit_floor<uint64_t>(std::clamp<int64_t>(kSlabLines / (rows + columns), 2, 4)),
               std::bit_ceil<uint64_t>(product.panels())));
  const int64_t slabs = ceil_div(product.panels(), shape.slab_panels);
  shape.stages = std::min(slabs, bytes / shape.stage_bytes());
  if (shape.shared_bytes() > bytes) --shape.stages;
  if (shape.stages < slabs &&
      (shape.stages < kLeastStages || shape.stages * shape.slab_panels < kLeastRingPanels))
    return std::nullopt;
  return shape;
}

// The copy engine writes to shared memory faster than threads do, but takes about 100 cycles to
// start on each panel. That hides only among few panels, or beside large ones in a long ring.
bool uses_engine(const Product& product, const SlabsShape& shape) {
  constexpr int64_t kFewPanels = 4;
  const bool wraps = shape.stages * shape.slab_panels < product.panels();
  return product.is_mapped &&
         (product.panels() <= kFewPanels || (wraps && shape.rows + shape.columns >= 64));
}

// Shared memory bounds a step: the tensor cores read both operands from it while later ones are
// written. The constants are fitted to times on an H200, within calls of BERT-base and ResNet-50.
double slab_kernel_cycles(const Product& product, const SlabsShape& shape) {
  constexpr double kStartCycles = 400;
  const double rows = real(std::min(shape.rows, product.rows));
  const double columns = real(shape.columns);
  const double late =
      std::max(1 - real(shape.stages * shape.slab_panels) / real(product.panels()), 0.3);
  const double reading = real(shape.groups()) * (kGroupRows + columns) / 4;
  const double writing =
      rows * (uses_engine(product, shape) ? 0.35 : 6.4 / real(product.piece_bytes)) +
      0.4 * late * columns;
  const double step = std::max(reading + writing, real(shape.groups()) * columns / 2);
  return kStartCycles + real(product.panels() * gpu::kPanelSteps) * step +
         (product.adds_tensor ? 0.45 : 0.25) * rows * columns;
}

}  // namespace

std::vector<LinearShape> shapes_by_slabs(const Product& product, const Target& target) {
  std::vector<LinearShape> shapes;
  if (target.architecture != 90 || product.piece_bytes == 0) return shapes;
  const auto add = [&](const SlabsShape& shape) {
    const std::string kernel = fmt::format("linear_by_slabs {}x{} in {} stages, {}", shape.rows,
                                           shape.columns, shape.stages, dtype_name(product.dtype));
    shapes.push_back(
        {.kernel = kernel,
         .file = "linear_slabs.cuh",
         .type = fmt::format("LinearBySlabs<{}, {}, {}, {}, {}, {}, {}, {}, {}>",
                             type_text(product.dtype), product.depth, product.width, shape.rows,
                             shape.columns, shape.slab_panels, shape.stages,
                             uses_engine(product, shape), shape.shared_bytes()),
         .threads = static_cast<int>(2 + shape.groups()) * kGroupThreads,
         .resident_blocks = shape.groups() == 1 && shape.columns <= 64 ? 2 : 1,
         .blocks = product.tiles(shape.rows, shape.columns),
         .scratch_bytes = shape.shared_bytes(),
         .cycles = slab_kernel_cycles(product, shape),
         .box_rows = uses_engine(product, shape) ? shape.rows : 0,
         .awaits_inputs = true});
  };
  for (const int64_t rows : {8, 16, 32, 64, 128}) {
    for (const int64_t columns : {16, 32, 48, 64, 96}) {
      if (rows >= 2 * round_up(product.rows, 8) || columns > round_up(product.width, 16) ||
          product.tiles(rows, columns) > target.multiprocessors)
        continue;
      if (const auto shape = fit_slabs(product, rows, columns, target.shared_bytes)) add(*shape);
    }
  }
  return shapes;
}

}  // namespace tael::cuda
