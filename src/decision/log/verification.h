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
  bool has_sound_chain = true;  // If so, other problems with the database can be repaired.
};

// Checks every entry against its digest and the chain. It needs no key. A chain that has lost its
// tail is still a chain, so give an earlier `head`: it must be the hash of an entry.
Verification verify_chain(const StateFolder& folder, const std::string& head = {});

// Checks all that a decision reads: the chain, every page of the database, the indexes against the
// log, and each version's copy against the digest that the log has of it.
Verification verify_log(const StateFolder& folder, const std::string& head = {});

}  // namespace tael::decision
