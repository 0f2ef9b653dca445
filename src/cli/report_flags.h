#pragma once

#include <string>

#include "cli/table_flags.h"
#include "jobs/decision_reports.h"

namespace tael::cli {

// The options that name a file of labels.
class LabelFlags {
 public:
  Options options();
  LabelSource resolve() const;

 private:
  std::string path_;
  std::string id_ = "id";
  std::string label_ = "label";
  std::string positive_;
  TableFlags table_{"--labels-"};
};

// Writes a file whole or not at all; "-" is standard output.
void write_result(const std::string& path, std::string_view text);

}  // namespace tael::cli
