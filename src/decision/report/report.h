#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "decision/engine/request_file.h"
#include "decision/log/reader.h"
#include "decision/report/drift.h"
#include "decision/report/groups.h"
#include "decision/report/labels.h"

// Reports and comparisons are made from records, and change nothing. A report counts a decision's
// outcomes, rules, reasons and reviews, and measures how far its values have drifted from a
// baseline and how well each model ranks risk: in all, by month and by group. A comparison decides
// the same requests by two versions.

namespace tael::decision {

// How a report tells what became of each case. docs/guides/reports.md explains maturity.
struct MaturityOptions {
  static constexpr int64_t kUsualAge = 90 * Contract::kDay;

  // If it is given, no figure counts a younger vintage. If not, only those by month leave one out.
  std::optional<int64_t> age;
  std::optional<int64_t> as_of;  // By default, now.
  bool assumes_good = false;     // A matured case with no outcome is, unless it was declined.
};

struct ReportOptions {
  LogFilter filter;  // Its times are taken as those of the requests, not of their recording.
  // The development sample: a file of requests. Without one, the baseline is the records before
  // filter.since or, if there are none, the earlier half of those chosen.
  std::string baseline;
  RequestFileOptions baseline_options;
  DriftOptions drift;
  const Labels* labels = nullptr;  // They stand before the log's outcomes.
  MaturityOptions maturity;
  std::vector<std::string> approvals;  // The outcomes that are. By default, "approve" or "accept".
  GroupOptions groups;
  std::vector<Capacity> capacities;
  std::string amount;  // The input that weighs a case at a capacity. By default, "amount".
  std::shared_ptr<const Backend> backend;
};

// What became of some answers in the end.
struct Settlement {
  int64_t approved = 0;  // After any review.
  int64_t referrals = 0;
  int64_t settled = 0;
  // Of the answers that were no referrals: all, those that refused, and those that approved.
  Share overrides;
  Share low_side;
  Share high_side;

  // Members of an open object.
  void write(JsonWriter& json) const;
};

// The applications of one month.
struct Vintage {
  std::string month;  // "2026-03", in UTC.
  bool is_matured = false;
  Cases cases;  // None is labelled until it has matured.
  double loss = 0;
  Settlement settlement;
  std::vector<Performance> models;  // As the report lists them.
};

// How one decision has been doing, by its records. docs/guides/reports.md describes each part.
struct Report {
  std::string decision;
  Cases cases;
  int64_t erased = 0;
  int64_t first_time = INT64_MAX;  // Of the events.
  int64_t last_time = INT64_MIN;
  bool has_labels = false;
  MaturityOptions maturity;  // As they were used.

  Tally versions;
  Tally outcomes;
  Tally fallbacks;  // By cause.
  Tally rules;
  Tally reasons;
  std::map<std::string, std::string, std::less<>> reason_texts;
  std::map<std::string, Tally> days;  // Of outcomes, by "2026-03-01" in UTC.
  Settlement settlement;
  std::map<std::pair<std::string, std::string>, Cases> reviews;  // By first and last outcome.

  std::string baseline;  // In words.
  int64_t baseline_count = 0;
  int64_t recent_count = 0;
  DriftOptions drift_options;
  std::vector<Shift> shifts;  // Their periods are the months.

  std::vector<ModelPower> models;
  std::vector<Vintage> months;
  std::vector<Split> splits;
  std::string amount;  // The input that weighed the cases, if one did.
  std::vector<std::string> notes;

  // What a reader should look at first, the gravest first.
  std::vector<page::Cell> findings() const;
  std::string json() const;
  std::string html() const;
};

// Throws NotFound if no record is chosen, and InvalidArgument if they are of several decisions.
Report make_report(LogReader& reader, ReportOptions options);

}  // namespace tael::decision
