#pragma once

#include <string>

#include "base/settings.h"

namespace tael::cuda {

// The remedy that a message gives when the GPU cannot be used.
inline std::string cpu_setting() { return setting_name("--device cpu", "device='cpu'"); }

}  // namespace tael::cuda
