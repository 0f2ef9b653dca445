#include "decision/rules/calendar.h"

#include <algorithm>
#include <array>
#include <chrono>

#include <fmt/core.h>

#include "decision/rules/value.h"

namespace tael::decision {
namespace {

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
    if (micros > kLatestTimestamp - kEarliestTimestamp) return {};
  }
  if (!number.empty()) number.remove_prefix(1);
  micros += take_fraction(number, unit->second);
  return number.empty() ? std::optional(micros) : std::nullopt;
}

}  // namespace

CivilTime to_civil(int64_t micros) {
  namespace chrono = std::chrono;
  const chrono::sys_time<chrono::microseconds> time{chrono::microseconds(micros)};
  const chrono::sys_days midnight = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date(midnight);
  const int64_t of_day = (time - midnight).count();
  const auto narrow = [](int64_t number) { return static_cast<int32_t>(number); };
  return {.year = static_cast<int>(date.year()),
          .month = narrow(static_cast<unsigned>(date.month())),
          .day = narrow(static_cast<unsigned>(date.day())),
          .weekday = narrow(chrono::weekday(midnight).c_encoding()),
          .day_of_year = narrow((midnight - chrono::sys_days(date.year() / 1 / 1)).count()),
          .hour = narrow(of_day / kMicrosPerHour),
          .minute = narrow(of_day / kMicrosPerMinute % 60),
          .second = narrow(of_day / kMicrosPerSecond % 60),
          .micros = narrow(of_day % kMicrosPerSecond)};
}

std::optional<int64_t> parse_utc_offset(std::string_view text) {
  if (text == "Z" || text == "z" || text == "UTC") return 0;
  if (text.size() != 6 || !(starts_like(text, "+00:00") || starts_like(text, "-00:00"))) return {};
  const int32_t hours = digits_at(text, 1, 2);
  const int32_t minutes = digits_at(text, 4, 2);
  if (hours > 23 || minutes > 59) return {};
  return (text[0] == '-' ? -1 : 1) * (hours * kMicrosPerHour + minutes * kMicrosPerMinute);
}

std::optional<int64_t> parse_timestamp(std::string_view text) {
  if (text.size() < 20 || !starts_like(text, "0000-00-00") ||
      !starts_like(text.substr(11), "00:00:00") ||
      (text[10] != 'T' && text[10] != 't' && text[10] != ' ')) {
    return {};
  }
  const auto date =
      std::chrono::year(digits_at(text, 0, 4)) / digits_at(text, 5, 2) / digits_at(text, 8, 2);
  const int32_t hour = digits_at(text, 11, 2);
  const int32_t minute = digits_at(text, 14, 2);
  const int32_t second = digits_at(text, 17, 2);  // A leap second is the next minute's first.
  if (!date.ok() || hour > 23 || minute > 59 || second > 60) return {};
  int64_t micros = std::chrono::sys_days(date).time_since_epoch().count() * kMicrosPerDay +
                   hour * kMicrosPerHour + minute * kMicrosPerMinute + second * kMicrosPerSecond;
  text.remove_prefix(19);
  if (starts_like(text, ".0")) {
    text.remove_prefix(1);
    micros += take_fraction(text, kMicrosPerSecond);
  }
  const std::optional<int64_t> offset = parse_utc_offset(text);
  if (!offset) return {};
  micros -= *offset;
  if (micros < kEarliestTimestamp || micros > kLatestTimestamp) return {};
  return micros;
}

std::string format_timestamp(int64_t micros) {
  const CivilTime time = to_civil(micros);
  std::string text = fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}", time.year, time.month,
                                 time.day, time.hour, time.minute, time.second);
  if (time.micros != 0) {
    text += fmt::format(".{:06}", time.micros);
    text.erase(text.find_last_not_of('0') + 1);
  }
  return text + 'Z';
}

std::optional<int64_t> parse_duration(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (text == "0") return 0;
  int64_t micros = 0;
  do {
    const std::optional<int64_t> part = take_duration_part(text);
    if (!part || (micros += *part) > kLatestTimestamp - kEarliestTimestamp) return {};
  } while (!text.empty());
  return negative ? -micros : micros;
}

}  // namespace tael::decision
