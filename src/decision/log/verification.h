#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "decision/log/state_folder.h"

namespace tael::decision {

struct Verification {
  int64_t decisions = 0;  // The erased are among them.
  int64_t erased = 0;
  int64_t others = 0;
  int64_t expired = 0;
  std::string head;  // In hex. Empty for a log with no entry.
  std::vector<std::string> problems;
};

// Checks every entry against its digest, the chain, and each version's copy against the digest that
// the log has of it. It needs no key. A chain that has lost its tail is still a chain, so give an
// earlier `head`: it must be the hash of an entry.
Verification verify_log(const StateFolder& folder, const std::string& head = {});

// Of the names and contents of all the files in and below a folder, in hex.
std::string digest_of_folder(const std::string& path);

}  // namespace tael::decision
