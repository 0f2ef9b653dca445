#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/clock.h"
#include "decision/log/writer.h"

// The two ways in which anything leaves a state folder: a customer is erased, or it grows old. Each
// works while a server uses the folder, in short transactions, and can be run again if it is cut
// off.

namespace tael::decision {

// Whom to erase.
struct Subject {
  std::string customer;
  std::string tenant;  // Empty for the customer of that name in every tenant.
};

struct Erasure {
  int64_t records = 0;
  int64_t events = 0;
  // These name none, so they cannot be searched.
  int64_t records_without_customer = 0;
  int64_t events_without_customer = 0;
};

// Blanks a customer's records and removes their events. When it returns, no file of the database
// holds their bytes.
Erasure erase_customer(const StateFolder& folder, const Subject& subject);

// A window's event names its customer but no tenant. These are the ids of the events that the log
// shows to be of another tenant's customer of the same name, which an erasure must leave.
std::vector<int64_t> events_of_namesakes(const StateFolder& folder, const Subject& subject);

// Removes the entries up to the first that was recorded at this time or later, and the copies of
// the versions that only they used. Returns how many decisions.
int64_t expire_records(const StateFolder& folder, int64_t before);

// Removes the events and their ids that have expired. It calls `may_go_on` after each small step.
void expire_events(const StateFolder& folder, int64_t now, FunctionRef<bool()> may_go_on);

// The time by which things may be deleted for their age: the clock's, unless that has jumped ahead.
//
// A clock that is a year fast looks just like a server that was off for a year, so neither is
// believed at once. The folder keeps a time that it trusts, which gains on the clock by a few times
// what the server has run for. `running` is how long that is since the last call, and `at_least` a
// time that an operator vouches for.
int64_t advance_trusted_time(const StateFolder& folder, Duration running, int64_t at_least = 0);

}  // namespace tael::decision
