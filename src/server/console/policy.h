#pragma once

#include <string>

#include "decision/folder/decision.h"

// What the console shows of a decision's versions, as JSON.

namespace tael::server::console {

// Its rules in order, its reasons, its files and its YAML, and what a reviewer may say.
std::string describe_policy(const decision::Decision& decision);

// The files that differ between two copies of versions, with their changed lines. Lists and
// reference groups can name people, so unless it `shows_data` only decision.yaml has lines.
std::string compare_copies(const std::string& old_copy, const std::string& new_copy,
                           bool shows_data);

}  // namespace tael::server::console
