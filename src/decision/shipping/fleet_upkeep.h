#pragma once

#include <string>
#include <utility>
#include <vector>

#include "decision/log/fleet_log.h"
#include "decision/log/removal.h"
#include "decision/log/verification.h"

// What `tael log` does to a state folder, done to all the logs in a fleet's database. It reaches
// those whose replicas are gone too.

namespace tael::decision {

// For each log, by its id. It needs no key.
std::vector<std::pair<std::string, Verification>> verify_fleet_log(const FleetLog& fleet);

// Blanks a customer's entries. Returns how many were decisions.
int64_t erase_from_fleet_log(const FleetLog& fleet, const Vault& vault, const Subject& subject);
// Likewise, for those that a note in one log names. `entries` is as "{1,2}".
void blank_shipped_entries(const FleetLog& fleet, const std::string& log,
                           const std::string& entries);

// Throws InvalidArgument for a time that is in the future, or so recent that it is surely a
// mistake.
void check_cut_off(const FleetLog& fleet, int64_t before);

// Each returns how many decisions it removed. The first takes the entries up to one, and the second
// those of each log up to the first that was recorded at this time or later. The third goes by the
// retention that each log's own replica has, or had.
int64_t expire_shipped_log(const FleetLog& fleet, const std::string& log, int64_t through);
int64_t expire_fleet_log(const FleetLog& fleet, int64_t before);
int64_t apply_retentions(const FleetLog& fleet, int64_t now);

}  // namespace tael::decision
