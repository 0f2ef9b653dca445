#pragma once

#include <cstdint>
#include <string>

// The dates and times of a table with types, spelled as a cell of CSV would have them. Counts are
// from the start of 1970, and digits beyond the microsecond are dropped.

namespace tael {

constexpr int64_t kMicrosInDay = int64_t{86400} * 1'000'000;

// "2026-03-01".
void append_date(int64_t days, std::string& text);
// "09:30:00" or "09:30:00.25".
void append_time_of_day(int64_t micros, std::string& text);
// "2026-03-01T09:30:00", with no zone.
void append_date_and_time(int64_t micros, std::string& text);
// "90s" or "1500us".
void append_duration(int64_t micros, std::string& text);

// The quotient, rounded down.
constexpr int64_t floor_div(int64_t count, int64_t unit) {
  return count / unit - (count % unit < 0 ? 1 : 0);
}

}  // namespace tael
