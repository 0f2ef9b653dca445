#pragma once

#include <cstdint>
#include <string>

#include "decision/log/writer.h"

// What is done to a state folder from time to time. Each works while a server uses the folder, in
// short transactions, and can be run again if it is cut off.

namespace tael::decision {

struct Erasure {
  int64_t records = 0;
  int64_t events = 0;
  // These name none, so they cannot be searched.
  int64_t records_without_customer = 0;
  int64_t events_without_customer = 0;
};

// Blanks a customer's records and removes their events. When it returns, no file of the database
// holds their bytes.
Erasure erase_customer(const StateFolder& folder, std::string_view customer);

// Removes the entries up to the first that was recorded at this time or later. Returns how many.
int64_t expire_records(const StateFolder& folder, int64_t before);

// Removes the events and their ids that have expired. It calls `may_go_on` after each small step.
void expire_events(const StateFolder& folder, int64_t now, FunctionRef<bool()> may_go_on);

// Makes a new state folder that holds what this one did at one moment. It appears whole or not at
// all.
void copy_state(const StateFolder& folder, const std::string& destination);

// Renames a finished folder into place, durably.
void publish_folder(const std::string& draft, const std::string& destination);

}  // namespace tael::decision
