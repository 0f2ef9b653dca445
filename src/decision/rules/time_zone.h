#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tael::decision {

// The rules of a named time zone, from the bytes of a TZif file (RFC 8536) that the caller keeps.
// cctz is not used for this: it finds a zone by its name and keeps it for good, so two versions
// could not have two editions of one, and Debian 12's refuses files that leave recent years to a
// rule.
class TimeZone {
 public:
  // Throws InvalidModel for bytes that are no such file.
  TimeZone(std::string name, std::string_view tzif);

  const std::string& name() const { return name_; }
  uint64_t checksum() const { return checksum_; }

  // How far ahead of UTC its clocks are at this time. Both are in microseconds.
  int64_t offset_at(int64_t time) const;

 private:
  // Times and offsets are in seconds here.
  struct Change {
    int64_t time = 0;
    int64_t offset = 0;  // From then on.
  };
  // A change that comes each year, such as at 02:00 on the last Sunday of March.
  struct YearlyChange {
    int month = 0;
    int week = 0;  // From 1. The fifth is the last.
    int weekday = 0;
    int64_t time_of_day = 0;  // In UTC, and perhaps beyond that day.
    int64_t offset = 0;

    Change in_year(int64_t year) const;
  };

  void read_yearly_changes(std::string_view rule);

  std::string name_;
  uint64_t checksum_;
  std::vector<Change> changes_;       // Ascending, from the beginning of time.
  std::vector<YearlyChange> yearly_;  // After the last of those.
};

}  // namespace tael::decision
