#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/table_flags.h"
#include "decision/engine/request_file.h"

namespace tael::cli {

// The options that settle how a table of a decision's inputs is read.
class RequestFlags {
 public:
  explicit RequestFlags(const std::string& prefix = "--") : prefix_(prefix), table_(prefix) {}

  Options options(const std::string& group) {
    return Options{{.names = prefix_ + "absent",
                    .target = &absent_,
                    .value = "INPUT",
                    .help = "An optional input that the table has no column for; may be repeated",
                    .group = group}} +
           table_.options(group);
  }

  decision::RequestFileOptions resolve(const std::string& id, const std::string& time) const {
    return {table_.resolve(id, ""), time, absent_};
  }

 private:
  std::string prefix_;
  TableFlags table_;
  std::vector<std::string> absent_;
};

// To standard error.
inline void print_notes(std::span<const std::string> notes) {
  for (const std::string& note : notes) fmt::print(stderr, "tael: {}\n", note);
}

}  // namespace tael::cli
