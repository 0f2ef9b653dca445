#include "decision/rules/calendar.h"

#include <algorithm>
#include <array>
#include <chrono>

#include <cctz/civil_time.h>
#include <cctz/time_zone.h>
#include <fmt/core.h>

#include "decision/rules/value.h"

namespace tael::decision {
namespace {

using MicroTime = cctz::time_point<std::chrono::microseconds>;

// Whether `text` starts as the pattern does, in which '0' stands for any digit.
bool starts_like(std::string_view text, std::string_view pattern) {
  const auto fits = [](char c, char wanted) {
    return wanted == '0' ? c >= '0' && c <= '9' : c == wanted;
  };
  return std::ranges::equal(text.substr(0, pattern.size()), pattern, fits);
}

int32_t digits_at(std::string_view text, size_t first, size_t count) {
  int32_t number = 0;
  for (const char digit : text.substr(first, count)) number = number * 10 + (digit - '0');
  return number;
}

// Takes the digits that `text` starts with, as a fraction of `unit`, rounded down.
int64_t take_fraction(std::string_view& text, int64_t unit) {
  size_t count = 0;
  while (starts_like(text.substr(count), "0")) ++count;
  int64_t part = 0;
  for (size_t i = count; i-- > 0;) part = (part + (text[i] - '0') * unit) / 10;
  text.remove_prefix(count);
  return part;
}

// Takes one number and its unit.
std::optional<int64_t> take_duration_part(std::string_view& text) {
  constexpr std::array<std::pair<std::string_view, int64_t>, 6> kUnits = {{{"us", 1},
                                                                           {"ms", 1000},
                                                                           {"s", kMicrosPerSecond},
                                                                           {"m", kMicrosPerMinute},
                                                                           {"h", kMicrosPerHour},
                                                                           {"d", kMicrosPerDay}}};
  std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  text.remove_prefix(number.size());
  const auto unit = std::ranges::find_if(
      kUnits, [&](const auto& known) { return text.starts_with(known.first); });
  if (unit == kUnits.end() || number.empty() || number == ".") return {};
  text.remove_prefix(unit->first.size());

  int64_t micros = 0;
  for (; starts_like(number, "0"); number.remove_prefix(1)) {
    micros = micros * 10 + (number[0] - '0') * unit->second;
    if (micros > kLongestDuration) return {};
  }
  if (!number.empty()) number.remove_prefix(1);
  micros += take_fraction(number, unit->second);
  return number.empty() ? std::optional(micros) : std::nullopt;
}

}  // namespace

CivilTime to_civil(int64_t micros) {
  const cctz::civil_second time =
      cctz::civil_second() +
      std::chrono::floor<std::chrono::seconds>(std::chrono::microseconds(micros)).count();
  const cctz::civil_day day(time);
  return {.year = static_cast<int32_t>(time.year()),
          .month = time.month(),
          .day = time.day(),
          .weekday = (static_cast<int32_t>(cctz::get_weekday(day)) + 1) % 7,
          .day_of_year = cctz::get_yearday(day) - 1,
          .hour = time.hour(),
          .minute = time.minute(),
          .second = time.second(),
          .millisecond = static_cast<int32_t>((micros - kEarliestTimestamp + kMicrosPerDay) %
                                              kMicrosPerSecond / 1000)};
}

int64_t day_of(int64_t micros) {
  return std::chrono::floor<std::chrono::days>(std::chrono::microseconds(micros)).count();
}

int32_t whole_months_between(int64_t from, int64_t to) {
  if (to < from) return -whole_months_between(to, from);
  const CivilTime first = to_civil(from);
  const CivilTime last = to_civil(to);
  return 12 * (last.year - first.year) + last.month - first.month - (last.day < first.day ? 1 : 0);
}

std::optional<int64_t> parse_utc_offset(std::string_view text) {
  if (text == "Z" || text == "z" || text == "UTC") return 0;
  const bool is_behind = text.starts_with('-');
  if (is_behind || text.starts_with('+')) text.remove_prefix(1);
  if (text.size() != 5 || !starts_like(text, "00:00")) return {};
  const int32_t hours = digits_at(text, 0, 2);
  const int32_t minutes = digits_at(text, 3, 2);
  if (hours > 23 || minutes > 59) return {};
  return (is_behind ? -1 : 1) * (hours * kMicrosPerHour + minutes * kMicrosPerMinute);
}

std::optional<int64_t> parse_timestamp(std::string_view text) {
  static const std::string kFormat = "%Y-%m-%dT%H:%M:%E*S%Ez";
  return parse_time_as(kFormat, text);
}

std::optional<int64_t> parse_time_as(const std::string& format, std::string_view text) {
  // The library takes a year of any length, and would read "03-01-26" as a day of the year 3.
  if (!starts_like(text, "0000") || starts_like(text, "00000") || text.find('\0') != text.npos)
    return {};
  thread_local std::string copy;
  copy = text;
  if (copy.size() > 10 && (copy[10] == ' ' || copy[10] == 't')) copy[10] = 'T';
  MicroTime time;
  if (!cctz::parse(format, copy, cctz::utc_time_zone(), &time)) return {};
  const int64_t micros = time.time_since_epoch().count();
  if (micros < kEarliestTimestamp || micros > kLatestTimestamp) return {};
  return micros;
}

std::string format_timestamp(int64_t micros) {
  static const std::string kFormat = "%E4Y-%m-%dT%H:%M:%E*SZ";
  return cctz::format(kFormat, MicroTime(std::chrono::microseconds(micros)), cctz::utc_time_zone());
}

std::optional<int64_t> parse_duration(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (text == "0") return 0;
  int64_t micros = 0;
  do {
    const std::optional<int64_t> part = take_duration_part(text);
    if (!part || (micros += *part) > kLongestDuration) return {};
  } while (!text.empty());
  return negative ? -micros : micros;
}

}  // namespace tael::decision
