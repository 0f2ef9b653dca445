#pragma once

#include <string>
#include <vector>

#include "decision/folder/decision.h"

// Finds faults in a policy without any data: a rule that can never fire, and a gap in a table that
// a rule or an owed output falls into. Each is a question of whether some request meets a list of
// conditions. The inputs, look-ups, windows and scores are taken as free, and a search tries, for
// each, the values on and between the constants that it is compared with. A request that is found
// is an example. Finding none is a proof only where those values stand for all others, and what is
// neither shown nor disproved is reported as undecided.

namespace tael::decision {

struct PolicyCheck {
  std::vector<std::string> faults;
  std::vector<std::string> undecided;
};

PolicyCheck check_policy(const Decision& decision);

}  // namespace tael::decision
