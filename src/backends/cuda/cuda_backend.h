#pragma once

#include <memory>

#include "engine/backend.h"

namespace tael {

// Throws Unavailable, saying what is missing: the build's toolkit, the driver, the GPU or NVRTC.
std::shared_ptr<const Backend> make_cuda_backend(int ordinal = 0);

}  // namespace tael
