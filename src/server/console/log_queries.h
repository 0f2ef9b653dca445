#pragma once

#include <cstdint>
#include <string>

#include "decision/folder/decision.h"
#include "decision/log/reader.h"

// What the console asks of the decision log. Each takes a bounded time, and gives JSON.

namespace tael::server::console {

struct Search {
  decision::LogFilter filter;
  std::string outcome;
  std::string reason;  // A code.
  bool only_fallbacks = false;
  std::optional<int64_t> from;  // The "next" of an earlier page.
};

// {"records": [...], "next": N}, newest first. There is a "next" unless the whole log was searched.
std::string search_log(decision::LogReader& reader, const Search& search);

// The PSI of the latest `count` records against the earliest, or of the halves of a shorter log.
std::string measure_drift(decision::LogReader& reader, const decision::LogFilter& filter,
                          const decision::Decision& decision, int64_t count);

}  // namespace tael::server::console
