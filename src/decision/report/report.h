#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "decision/engine/request_file.h"
#include "decision/log/reader.h"
#include "decision/report/drift.h"
#include "decision/report/labels.h"
#include "decision/report/model_power.h"

// Reports and comparisons are made from records, and change nothing. A report counts a decision's
// outcomes, rules and reasons, measures how far its values have drifted from a baseline and, given
// labels, how well each model ranks risk. A comparison decides the same requests by two versions.

namespace tael::decision {

struct ReportOptions {
  LogFilter filter;  // Its times are taken as those of the requests, not of their recording.
  // The development sample: a file of requests. Without one, the baseline is the records before
  // filter.since or, if there are none, the earlier half of those chosen.
  std::string baseline;
  RequestFileOptions baseline_options;
  DriftOptions drift;
  const Labels* labels = nullptr;
  std::shared_ptr<const Backend> backend;
};

// How one decision has been doing, by its records. docs/guides/reports.md describes each part.
struct Report {
  std::string decision;
  Cases cases;
  int64_t erased = 0;
  int64_t first_time = INT64_MAX;  // Of the events.
  int64_t last_time = INT64_MIN;
  bool has_labels = false;

  Tally versions;
  Tally outcomes;
  Tally fallbacks;  // By cause.
  Tally rules;
  Tally reasons;
  std::map<std::string, std::string, std::less<>> reason_texts;
  std::map<std::string, Tally> days;  // Of outcomes, by "2026-03-01" in UTC.

  std::string baseline;  // In words.
  int64_t baseline_count = 0;
  int64_t recent_count = 0;
  DriftOptions drift_options;
  std::vector<Shift> shifts;

  std::vector<ModelPower> models;
  std::vector<std::string> notes;

  std::string json() const;
  std::string html() const;
};

// Throws NotFound if no record is chosen, and InvalidArgument if they are of several decisions.
Report make_report(LogReader& reader, ReportOptions options);

}  // namespace tael::decision
