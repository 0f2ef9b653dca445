#pragma once

#include <optional>

#include "backends/cuda/codegen/launch.h"
#include "backends/cuda/codegen/schedule.h"

namespace tael::cuda {

// A kernel that receives, those of the steps, and one that answers unless the last steps do. It is
// tuned for calls with about these symbols.
Routine write_step_by_step(const Schedule& schedule, const Target& target, const Storage& storage,
                           Symbols symbols);

// One kernel for up to `rows` rows, which takes each tile of them through the whole segment in
// shared memory. Empty where the segment does not allow that or does not fit.
std::optional<Routine> write_whole_model(const Schedule& schedule, const Target& target,
                                         int64_t rows, int64_t tile_rows);

// The same for one row, as a kernel that stays and takes row after row: see kernels/resident.cuh.
std::optional<Routine> write_resident(const Schedule& schedule, const Target& target);

// What the inputs of a call come to.
int64_t input_bytes(const Graph& graph, Symbols symbols);

}  // namespace tael::cuda
