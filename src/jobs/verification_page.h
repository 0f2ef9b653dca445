#pragma once

#include <string>
#include <utility>
#include <vector>

#include "jobs/models/comparison.h"

namespace tael {

// What a verification rested on.
struct Evidence {
  std::vector<std::string> model_files;  // The first is the one that was named.
  std::string input;
  std::string expected;
  std::vector<std::pair<std::string, std::string>> settings;  // Each one's name and value.
};

// Throws if a table cannot be read a second time, as its hash needs.
void require_hashable(const Evidence& evidence);

// One HTML page to file with a model's approval: the result, and the SHA-256 of each file.
std::string verification_page(const Comparison& comparison, const Evidence& evidence);

}  // namespace tael
