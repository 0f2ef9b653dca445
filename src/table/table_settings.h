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
  std::string percent;
  std::string currency;
  bool no_header = false;

  // Throws InvalidArgument for settings that are wrong or contradict each other.
  TableOptions resolve(const std::string& id, const std::string& label) const;
};

// Each throws InvalidArgument, naming the setting, for what is not one of its values.
Percent parse_percent(std::string_view text, std::string_view setting);
Currencies parse_currencies(std::string_view text, std::string_view setting);

}  // namespace tael
