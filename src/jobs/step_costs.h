#pragma once

#include <vector>

#include "engine/profile.h"
#include "jobs/latency.h"

namespace tael {

// One step's part in a call.
struct StepCost {
  StepInfo step;
  double us = 0;        // The median over the calls that ran it.
  double floor_us = 0;  // Its work at the device's peak rates.
  double share = 0;     // Of all the steps' time.
  double operations = 0;
  double bytes = 0;
};

// Times each step on one thread, in calls that go round the rows for about so many seconds.
std::vector<StepCost> measure_steps(std::shared_ptr<const Engine> engine, RowPool& rows,
                                    const Peaks& peaks, double seconds);

}  // namespace tael
