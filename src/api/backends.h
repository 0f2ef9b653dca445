#pragma once

#include <memory>

#include "engine/backend.h"

namespace tael {

// The one place that names the backends; a BackendFactory. Auto is the first GPU if one is usable,
// else the CPU.
std::shared_ptr<const Backend> make_backend(const Device& device);

}  // namespace tael
