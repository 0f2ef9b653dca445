#pragma once

#include <memory>
#include <optional>

#include "engine/backend.h"

// The GPU's backend writes a program for each model as it loads. `kernels` holds CUDA templates,
// `codegen` chooses among them and writes the few lines that instantiate them for this graph, and
// `runtime` has NVRTC compile those, and moves a call's data to the GPU and back. The driver and
// NVRTC are opened at run time, so the same build works on a machine that has neither.

namespace tael {

// None of these changes a result.
struct GpuOptions {
  // The most of the GPU's memory that one model's embedding tables may take.
  std::optional<int64_t> table_bytes;
  // For each runner of a small model, keep a kernel on the GPU that waits for single rows.
  bool resident = false;
};

// Throws Unavailable, saying what is missing: the build's toolkit, the driver, the GPU or NVRTC.
std::shared_ptr<const Backend> make_cuda_backend(int ordinal = 0, const GpuOptions& options = {});

}  // namespace tael
