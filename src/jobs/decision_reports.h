#pragma once

#include <string>
#include <vector>

#include "decision/report/comparison.h"
#include "decision/report/report.h"

// The two jobs that read a decision's log and write nothing to it.

namespace tael {

// Which records to read.
struct LogSource {
  std::vector<std::string> state;  // The state folder of each replica.
  std::string key_file;
  decision::LogFilter filter;
};

// A table that says which requests went bad.
struct LabelSource {
  std::string path;  // Empty for none.
  TableOptions table{.id = "id", .label = "label"};
  std::string positive;  // The label of a bad case. Empty if the labels are 0 and 1.
};

struct CompareJob {
  // Each is a decision folder, or the first digits of a version in the log.
  std::string old_version;
  std::string new_version;
  std::string input;  // A file of requests, in place of the log's.
  decision::RequestFileOptions reading;
  LogSource log;
  LabelSource labels;
  bool lists_swaps = false;
};

// Decides the same requests by both versions.
decision::Comparison compare_versions(const CompareJob& job);

struct ReportJob {
  LogSource log;
  LabelSource labels;
  std::string baseline;  // The development sample, as a file of requests.
  decision::RequestFileOptions baseline_reading;
  decision::DriftOptions drift;
  decision::GroupOptions groups;
  std::vector<std::string> approvals;
  // These are as a user writes them: "365d", a time, and "100" or "2%".
  std::string maturity;
  std::string as_of;
  std::vector<std::string> capacities;
  bool assumes_good = false;
  std::string amount;
};

decision::Report report_on_log(const ReportJob& job);

}  // namespace tael
