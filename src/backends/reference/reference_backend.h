#pragma once

#include <memory>

#include "engine/backend.h"

// The reference backend defines the right answer. It fuses nothing and gives every value fresh
// memory, so there is little in it that could be wrong. tests/conformance requires its bits from
// every other backend.

namespace tael {

// Runs each operator's own `evaluate` on the unfused graph: slow, obvious, and the oracle for the
// rest.
std::shared_ptr<const Backend> make_reference_backend();

}  // namespace tael
