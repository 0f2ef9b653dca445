#pragma once

#include "backends/cpu/isa.h"
#include "engine/profile.h"

namespace tael::cpu {

// Times chains of multiply-adds, and reads from each level of memory, on the calling thread.
Peaks measure_peaks(Isa isa);

}  // namespace tael::cpu
