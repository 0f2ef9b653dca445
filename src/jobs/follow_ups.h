#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "decision/engine/follow_ups.h"
#include "table/options.h"

// The two jobs that follow decisions up. Each works while a server uses the state folder.

namespace tael {

// Where the cases are. An empty name or tenant allows any, so long as an id leaves no choice.
struct CaseSource {
  std::vector<std::string> state;  // The state folder of each replica.
  decision::StoreOptions stores;   // All but the folder's path.
  std::string decision;
  std::string tenant;
};

// Returns the review that stands, as JSON. Throws if the case has another.
std::string record_review(const CaseSource& cases, const std::string& id, decision::Review review);

struct OutcomesJob {
  CaseSource cases;
  std::string input;
  TableOptions table{.id = "id", .label = "label"};
  std::string positive;  // The label of a bad case. Empty if the labels are 0 and 1.
  std::string time;      // These two name columns, if the table has them.
  std::string amount;
  bool may_replace = false;

  // Hears, with its place, of each row that is not recorded.
  std::function<void(const std::string& problem)> on_refusal = [](const std::string&) {};
};

struct OutcomeTotals {
  int64_t added = 0;
  int64_t known = 0;  // The log had them already.
  int64_t unlabelled = 0;
  int64_t refused = 0;
  std::set<std::string> good_labels;  // The first few, where `positive` names the bad one.
};

// Nothing is recorded unless the whole table can be read. A row is then refused alone, if no record
// has its id or its case has another outcome.
OutcomeTotals record_outcomes(const OutcomesJob& job);

}  // namespace tael
