#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/strings.h"
#include "table/options.h"

namespace tael::decision {

// What became of requests: for each id, whether it went bad.
class Labels {
 public:
  // Reads a table whose options name its id and label columns. `bad` is the label of a bad case, or
  // empty if the labels are 0 and 1. A row with no label is passed over. Errors name the line but
  // not the file.
  Labels(const std::string& path, TableOptions options, std::string_view bad);

  int64_t size() const { return std::ssize(is_bad_); }
  std::optional<bool> is_bad(std::string_view id) const;

 private:
  TextMap<bool> is_bad_;
};

}  // namespace tael::decision
