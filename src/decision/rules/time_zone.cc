#include "decision/rules/time_zone.h"

#include <algorithm>
#include <array>
#include <chrono>

#include <re2/re2.h>

#include "base/error.h"
#include "base/hash.h"
#include "decision/rules/calendar.h"

namespace tael::decision {
namespace {

constexpr int64_t kSecondsPerHour = 3600;
constexpr int64_t kSecondsPerDay = 24 * kSecondsPerHour;

void check_tzif(bool holds) {
  check_model(holds,
              "it is not a file of a time zone's rules, as those in /usr/share/zoneinfo are");
}

std::string_view take_zone_bytes(int64_t count, std::string_view& bytes) {
  check_tzif(count >= 0 && count <= std::ssize(bytes));
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

int64_t signed_big_endian(std::string_view bytes) {
  uint64_t number = (bytes[0] & 0x80) != 0 ? ~uint64_t{0} : 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return static_cast<int64_t>(number);
}

struct ZoneTables {
  std::string_view times;
  std::string_view types_at_times;  // A byte for each time.
  std::string_view types;           // Six bytes for each, of which the first four are its offset.
};

// A file has its tables twice: with times of 4 bytes, and then of 8.
ZoneTables take_zone_tables(int64_t time_bytes, std::string_view& bytes) {
  const std::string_view start = take_zone_bytes(20, bytes);
  std::array<int64_t, 6> counts{};
  for (int64_t& count : counts) count = signed_big_endian(take_zone_bytes(4, bytes));
  const auto [ut_flags, standard_flags, leap_seconds, times, types, letters] = counts;
  check_tzif(start.starts_with("TZif") && leap_seconds == 0 && types > 0);
  const ZoneTables tables{take_zone_bytes(times * time_bytes, bytes), take_zone_bytes(times, bytes),
                          take_zone_bytes(types * 6, bytes)};
  take_zone_bytes(letters + standard_flags + ut_flags, bytes);
  return tables;
}

// "2", "-1" or "+10:30", which the caller has matched.
int64_t seconds_in_clock(const std::string& clock) {
  std::array<int, 3> parts{};
  re2::StringPiece rest(clock);
  for (int& part : parts) RE2::FindAndConsume(&rest, R"((\d+))", &part);
  return (clock.starts_with('-') ? -1 : 1) *
         (parts[0] * kSecondsPerHour + parts[1] * 60L + parts[2]);
}

}  // namespace

TimeZone::TimeZone(std::string name, std::string_view tzif)
    : name_(std::move(name)), checksum_(tael::checksum(tzif)) {
  take_zone_tables(4, tzif);
  const ZoneTables tables = take_zone_tables(8, tzif);
  const auto add_change = [&](int64_t time, size_t type) {
    check_tzif(6 * type < tables.types.size() && (changes_.empty() || changes_.back().time < time));
    changes_.push_back({time, signed_big_endian(tables.types.substr(6 * type, 4))});
  };
  add_change(INT64_MIN, 0);
  for (size_t i = 0; i < tables.types_at_times.size(); ++i) {
    add_change(signed_big_endian(tables.times.substr(8 * i, 8)),
               static_cast<uint8_t>(tables.types_at_times[i]));
  }
  check_tzif(tzif.size() >= 2 && tzif.starts_with('\n') && tzif.ends_with('\n'));
  if (tzif.find(',') != tzif.npos) read_yearly_changes(tzif.substr(1, tzif.size() - 2));
}

// The rule is as POSIX has it: "EST5EDT,M3.2.0,M11.1.0". Its offsets count westwards, and each
// change comes at 02:00 unless it says otherwise, by the clock as it was before.
void TimeZone::read_yearly_changes(std::string_view rule) {
  static const RE2 kRule(fmt::format(fmt::runtime("{0}{1}{0}{1}?,{2}(?:/{1})?,{2}(?:/{1})?"),
                                     "(?:<[^>]*>|[A-Za-z]+)", R"(([-+]?\d{1,3}(?::\d\d){0,2}))",
                                     R"(M([1-9]|1[0-2])\.([1-5])\.([0-6]))"));
  YearlyChange summer;
  YearlyChange winter;
  std::string standard;
  std::string daylight;
  std::string starts;
  std::string ends;
  check_model(
      RE2::FullMatch(rule, kRule, &standard, &daylight, &summer.month, &summer.week,
                     &summer.weekday, &starts, &winter.month, &winter.week, &winter.weekday, &ends),
      "its rule for later years is not one of weeks and weekdays");
  winter.offset = -seconds_in_clock(standard);
  summer.offset = daylight.empty() ? winter.offset + kSecondsPerHour : -seconds_in_clock(daylight);
  summer.time_of_day = seconds_in_clock(starts.empty() ? "2" : starts) - winter.offset;
  winter.time_of_day = seconds_in_clock(ends.empty() ? "2" : ends) - summer.offset;
  yearly_ = {summer, winter};
}

TimeZone::Change TimeZone::YearlyChange::in_year(int64_t year) const {
  namespace chrono = std::chrono;
  const chrono::year_month its_month = chrono::year(static_cast<int>(year)) / month;
  const chrono::weekday day(weekday);
  const chrono::sys_days date = week == 5 ? chrono::sys_days(its_month / day[chrono::last])
                                          : chrono::sys_days(its_month / day[week]);
  return {date.time_since_epoch().count() * kSecondsPerDay + time_of_day, offset};
}

int64_t TimeZone::offset_at(int64_t time) const {
  const int64_t second =
      std::chrono::floor<std::chrono::seconds>(std::chrono::microseconds(time)).count();
  const auto next = std::ranges::upper_bound(changes_, second, {}, &Change::time);
  Change latest = next[-1];
  for (size_t i = 0; i < yearly_.size() && next == changes_.end(); ++i) {
    const int64_t this_year = to_civil(time).year;
    for (const int64_t year : {this_year - 1, this_year, this_year + 1}) {
      const Change change = yearly_[i].in_year(year);
      if (change.time <= second && change.time > latest.time) latest = change;
    }
  }
  return latest.offset * kMicrosPerSecond;
}

}  // namespace tael::decision
