#pragma once

#include <memory>

#include "backends/cuda/cuda_backend.h"
#include "engine/backend.h"

namespace tael {

// The one place that names the backends. Auto is the first GPU if one is usable,
// else the CPU.
std::shared_ptr<const Backend> make_backend(const Device& device, const GpuOptions& gpu = {});

}  // namespace tael
