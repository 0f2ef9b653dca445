#pragma once

#include <memory>

#include "engine/backend.h"

namespace tael {

// Runs each operator's own `evaluate` on the unfused graph: slow, obvious, and the oracle for the
// rest.
std::shared_ptr<const Backend> make_reference_backend();

}  // namespace tael
