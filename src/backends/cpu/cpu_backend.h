#pragma once

#include <memory>

#include "backends/cpu/isa.h"
#include "engine/backend.h"

// The CPU backend is built around the cache. A Schedule fuses the graph and gives each node a
// Kernel. A call is then cut into tiles of rows, and a Workspace takes each tile through all the
// steps while its values are still near the core. The inner loops, in simd_*.cc, are written once
// over the vector's width. They vectorise across outputs, never along a sum in any order but the
// one that docs/internals/numerics.md fixes, so every instruction set gives the reference's bits.

namespace tael {

std::shared_ptr<const Backend> make_cpu_backend(cpu::Isa isa = cpu::default_isa());

}  // namespace tael
