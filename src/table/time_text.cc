#include "table/time_text.h"

#include <chrono>
#include <iterator>

#include <fmt/compile.h>

namespace tael {

void append_date(int64_t days, std::string& text) {
  constexpr int64_t kFirstDayOfYear1 = -719'162;
  constexpr int64_t kLastDayOfYear9999 = 2'932'896;
  if (days < kFirstDayOfYear1 || days > kLastDayOfYear9999) {
    text += fmt::format("day {} from 1970", days);
    return;
  }
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(days))};
  fmt::format_to(std::back_inserter(text), FMT_COMPILE("{:04}-{:02}-{:02}"),
                 static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                 static_cast<unsigned>(date.day()));
}

void append_time_of_day(int64_t micros, std::string& text) {
  const int64_t seconds = micros / 1'000'000;
  fmt::format_to(std::back_inserter(text), FMT_COMPILE("{:02}:{:02}:{:02}"), seconds / 3600,
                 seconds / 60 % 60, seconds % 60);
  if (micros % 1'000'000 == 0) return;
  fmt::format_to(std::back_inserter(text), FMT_COMPILE(".{:06}"), micros % 1'000'000);
  text.resize(text.find_last_not_of('0') + 1);
}

void append_date_and_time(int64_t micros, std::string& text) {
  append_date(floor_div(micros, kMicrosInDay), text);
  append_time_of_day((micros % kMicrosInDay + kMicrosInDay) % kMicrosInDay, text += 'T');
}

void append_duration(int64_t micros, std::string& text) {
  const bool is_whole = micros % 1'000'000 == 0;
  text += std::to_string(is_whole ? micros / 1'000'000 : micros);
  text += is_whole ? "s" : "us";
}

}  // namespace tael
