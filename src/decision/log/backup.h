#pragma once

#include <string>

#include "decision/log/state_folder.h"

namespace tael::decision {

// Makes a new state folder that holds what this one did at one moment, while a server may be using
// it. The copy has the same format, and appears whole or not at all.
void copy_state(const StateFolder& folder, const std::string& destination);

}  // namespace tael::decision
