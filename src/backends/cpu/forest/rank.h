#pragma once

#include "backends/cpu/forest/scales.h"
#include "backends/cpu/isa.h"

namespace tael::cpu::forest {

// Writes the codes of the scales' columns.
template <class X>
struct Ranker {
  void (*row)(const Scales& scales, const X* x, Code* codes);
  // For up to kBlockRows rows. The codes of the block's other rows may be anything.
  void (*block)(const Scales& scales, const X* x, int rows, Code* codes);
};

template <class X>
Ranker<X> ranker_for(Isa isa);

}  // namespace tael::cpu::forest
