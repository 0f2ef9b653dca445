#pragma once

#include "decision/log/state_folder.h"

namespace tael::decision {

struct Repair {
  // Some of the windows' events could not be read. The log has all but those of expired entries,
  // and those that an earlier release took without a decision.
  bool lost_events = false;
};

// Builds the indexes again from the log, and from what can still be read of them. It takes the lock
// for deciding, and changes nothing unless it succeeds. Throws if the log itself is damaged.
//
// It needs no key and reads no decision folder, so it leaves the windows marked as unfed, and the
// next process to decide completes them from the records.
Repair repair_indexes(const StateFolder& folder);

}  // namespace tael::decision
