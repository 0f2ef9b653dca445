#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tael::decision {

constexpr int64_t kMicrosPerSecond = 1'000'000;
constexpr int64_t kMicrosPerMinute = 60 * kMicrosPerSecond;
constexpr int64_t kMicrosPerHour = 60 * kMicrosPerMinute;
constexpr int64_t kMicrosPerDay = 24 * kMicrosPerHour;

// The first and last microsecond of the years 1 to 9999.
constexpr int64_t kEarliestTimestamp = -62'135'596'800 * kMicrosPerSecond;
constexpr int64_t kLatestTimestamp = 253'402'300'800 * kMicrosPerSecond - 1;
constexpr int64_t kLongestDuration = kLatestTimestamp - kEarliestTimestamp;

struct CivilTime {
  int32_t year = 0;
  int32_t month = 0;        // From 1.
  int32_t day = 0;          // From 1.
  int32_t weekday = 0;      // Sunday is 0.
  int32_t day_of_year = 0;  // From 0.
  int32_t hour = 0;
  int32_t minute = 0;
  int32_t second = 0;
  int32_t millisecond = 0;
};

CivilTime to_civil(int64_t micros);

// These two go by the dates in UTC, whatever the times of day. The days count from 1970.
int64_t day_of(int64_t micros);
// A month is whole once its day of the month has come, so from 31 January the first is whole on
// 1 March. It is negative if `to` is the earlier.
int32_t whole_months_between(int64_t from, int64_t to);

// A time in the years 1 to 9999, by a format of cctz that begins with the date. A space may stand
// for the format's T, and a time with no zone is in UTC.
std::optional<int64_t> parse_time_as(const std::string& format, std::string_view text);

// "UTC", "Z", "+08:00" or "08:00", as microseconds ahead of UTC.
std::optional<int64_t> parse_utc_offset(std::string_view text);

}  // namespace tael::decision
