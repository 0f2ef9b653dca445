#pragma once

namespace tael {

// For a thread that works in short bursts while others wait for it. From Linux 6.12 it then takes
// its core from a busy one as soon as it wakes, rather than some milliseconds later. Its share of
// the core stays the same.
void ask_for_short_slices();

}  // namespace tael
