#pragma once

#include <span>

#include "engine/runner.h"

namespace tael {

struct RaceTimes {
  double first = 0;  // Seconds for a call.
  double second = 0;
};

// Times two engines on the same inputs, in turns, so that a busy machine slows both alike. Takes
// about `seconds`, or a few calls of each if that is longer.
RaceTimes race(Runner& first, Runner& second, std::span<const Tensor> inputs, double seconds);

}  // namespace tael
