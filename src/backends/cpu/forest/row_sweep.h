#pragma once

#include "backends/cpu/forest/row_layout.h"
#include "backends/cpu/isa.h"

namespace tael::cpu::forest {

// Sweeps one row through a chunk, and leaves exits[tree]. kMostRowColumns codes can be read, and
// Chunk::kMostTrees exits written.
using RowSweep = void (*)(const RowLayout& layout, const RowChunk& chunk, const Code* codes,
                          Exit* exits);

// Null where the processor cannot permute bytes.
RowSweep row_sweep_for(Isa isa);

}  // namespace tael::cpu::forest
