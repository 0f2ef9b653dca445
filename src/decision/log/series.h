#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decision/features/summary.h"
#include "decision/log/state_folder.h"

// The table `series` says how far each series of events can be trusted. A series is what some
// windows keep of an event type. It is fed while a version that has it is in service, and otherwise
// `paused_at` is the last entry of the log that it is sure to hold. `since` is the time from which
// it has every event, and is null until that is known.

namespace tael::decision {

// How far back a series can be trusted, for one key.
struct Coverage {
  int64_t since = 0;
  // It once had events before this time, which are gone. That is worse than never having had them.
  int64_t lost_until = INT64_MIN;
  // Until then, release 0.1.0 may have kept events that no log has under a key such as "12345.0".
  int64_t respelt_until = INT64_MIN;
};

// What a series was built from, beside the log.
struct SeriesOrigin {
  int64_t series = 0;
  std::string event_type;  // Empty for the requests.
  // The log has events before this time that the series could not read.
  int64_t unreadable_until = INT64_MIN;

  // Another series whose events it was given, and from what time that one still had them all.
  std::optional<int64_t> donor;
  int64_t donor_reaches = INT64_MIN;
};

// What `paused_at` is after a repair: the series may lack even what its own version recorded.
constexpr int64_t kDistrusted = -1;

// The last entry that a series is sure to hold. Nothing if it is being fed.
std::optional<int64_t> series_paused_at(Database& database, std::string_view decision,
                                        int64_t series);
std::optional<int64_t> series_since(Database& database, std::string_view decision, int64_t series);
int64_t series_lost_until(Database& database, int64_t series);

// The rest change the table, in the caller's transaction.

void pause_other_series(Database& database, std::string_view decision,
                        std::span<const int64_t> fed);
// The decision now takes events of these types, beside its requests, and of no others.
void declare_event_types(Database& database, std::string_view decision,
                         std::span<const std::string> event_types);
// The series has been given what the log holds, and is fed from here on.
void resume_series(Database& database, std::string_view decision, const SeriesOrigin& origin);
// Sets `since`, if it is not yet known.
void begin_series(Database& database, std::string_view decision, int64_t series, int64_t since);
// Moves it past an event that the series could not read.
void note_missed(Database& database, std::string_view decision, int64_t series, int64_t time);

// All the events of one type, over some time, have been loaded into these series and the log.
struct LoadedHistory {
  std::string decision;
  std::string event_type;
  std::span<const int64_t> series;
  TimeSpan span;
};
void note_history(Database& database, const LoadedHistory& history);
std::vector<TimeSpan> loaded_histories(Database& database, std::string_view decision,
                                       std::string_view event_type);

// The series has lost an event of this time to age.
void note_events_removed(Database& database, int64_t series, int64_t time);
// Every series must be fed the whole log again. If its events are `gone`, it is no more complete
// than the log is.
void distrust_series(Database& database, bool gone);

}  // namespace tael::decision
