#pragma once

#include <cstdint>

namespace tael::test {

// How often any thread of this program has called operator new.
int64_t allocation_count();

}  // namespace tael::test
