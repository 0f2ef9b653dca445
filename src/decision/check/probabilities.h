#pragma once

#include <cstdint>
#include <set>

#include "decision/folder/model.h"

namespace tael::decision {

// The slots of a model's results that lie between 0 and 1, whichever of its files runs. A table of
// prices needs no row for a probability of -1, and a rule that waits for one above 1 is dead.
std::set<int32_t> slots_of_probabilities(const DecisionModel& model);

}  // namespace tael::decision
