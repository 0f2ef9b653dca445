#pragma once

#include <string>

#include "table/options.h"

namespace tael {

// How to read a table, in the words that a user gives: as flags, or as Python's keywords.
struct TableSettings {
  TableOptions given;  // Those that need no reading.
  std::string delimiter;
  std::string decimal;
  std::string empty_rows;
  bool no_header = false;

  // Throws InvalidArgument for settings that are wrong or contradict each other.
  TableOptions resolve(const std::string& id, const std::string& label) const;
};

}  // namespace tael
