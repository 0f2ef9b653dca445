#include "decision/log/series.h"

#include <algorithm>
#include <sstream>

#include <fmt/core.h>

namespace tael::decision {
namespace {

std::string type_setting(std::string_view about, std::string_view decision,
                         std::string_view event_type) {
  return fmt::format("{} {}/{}", about, decision, event_type);
}

std::string lost_setting(int64_t series) { return fmt::format("lost {}", series); }

std::optional<int64_t> earlier_of(std::optional<int64_t> a, std::optional<int64_t> b) {
  return a && b ? std::min(a, b) : a ? a : b;
}

// From when the log was given every event of a type: from the first request since the type was
// declared, or from the start of a history that was loaded.
std::optional<int64_t> logged_since(Database& database, std::string_view decision,
                                    std::string_view event_type) {
  const int64_t declared =
      read_number_setting(database, type_setting("declared", decision, event_type)).value_or(0);
  return earlier_of(
      database.integer(
          "SELECT time FROM log WHERE seq > ? AND kind = 0 AND decision = ? ORDER BY seq LIMIT 1",
          std::max(declared, expired_through(database)), decision),
      read_number_setting(database, type_setting("history", decision, event_type)));
}

// The time before which the entries after `sequence` are not the whole story.
int64_t log_lacks_until(Database& database, int64_t sequence) {
  const int64_t unrecorded =
      read_number_setting(database, "lacks_events_until").value_or(INT64_MIN);
  const int64_t expired = expired_through(database);
  if (expired <= std::max<int64_t>(sequence, 0)) return unrecorded;
  return std::max(
      unrecorded,
      database.integer("SELECT recorded FROM log WHERE seq > ? ORDER BY seq LIMIT 1", expired)
          .value_or(INT64_MIN));
}

std::optional<int64_t> since_after_catching_up(Database& database, std::string_view decision,
                                               const SeriesOrigin& origin, int64_t paused_at) {
  const std::optional<int64_t> before = series_since(database, decision, origin.series);
  const bool missed_entries =
      expired_through(database) > paused_at ||
      database.integer("SELECT 1 FROM log WHERE seq > ? AND kind IN (0, 3) AND decision = ?",
                       paused_at, decision);
  if (before && (paused_at == kDistrusted || !missed_entries)) return before;

  // Requests are always logged, so a series of them that was complete stays so across a pause.
  std::optional<int64_t> since = before && origin.event_type.empty()
                                     ? before
                                     : logged_since(database, decision, origin.event_type);
  if (since) {
    since = std::max({*since, before.value_or(INT64_MIN), log_lacks_until(database, paused_at)});
  }
  if (origin.donor) {
    if (const std::optional<int64_t> donors = series_since(database, decision, *origin.donor))
      since = earlier_of(since, std::max(*donors, origin.donor_reaches));
  }
  return since ? std::max(since, std::optional(origin.unreadable_until)) : since;
}

}  // namespace

std::optional<int64_t> series_paused_at(Database& database, std::string_view decision,
                                        int64_t series) {
  Rows rows = database.query("SELECT paused_at FROM series WHERE decision = ? AND series = ?",
                             decision, series);
  if (!rows.next()) return read_setting(database, "repaired") ? kDistrusted : 0;
  return rows.is_null(0) ? std::nullopt : std::optional(rows.integer(0));
}

std::optional<int64_t> series_since(Database& database, std::string_view decision, int64_t series) {
  return database.integer("SELECT since FROM series WHERE decision = ? AND series = ?", decision,
                          series);
}

int64_t series_lost_until(Database& database, int64_t series) {
  return read_number_setting(database, lost_setting(series)).value_or(INT64_MIN);
}

void pause_other_series(Database& database, std::string_view decision,
                        std::span<const int64_t> fed) {
  std::vector<int64_t> others;
  for (Rows rows = database.query(
           "SELECT series FROM series WHERE decision = ? AND coalesce(paused_at, ?2) = ?2",
           decision, kDistrusted);
       rows.next();) {
    if (std::ranges::count(fed, rows.integer(0)) == 0) others.push_back(rows.integer(0));
  }
  for (const int64_t series : others) {
    // One that was distrusted, and has not been built again, can no longer vouch for anything.
    database.run(
        "UPDATE series SET since = iif(paused_at IS NULL, since, NULL), "
        "paused_at = coalesce(paused_at, ?) WHERE decision = ? AND series = ?",
        last_sequence(database), decision, series);
  }
}

void declare_event_types(Database& database, std::string_view decision,
                         std::span<const std::string> event_types) {
  const std::string prefix = type_setting("declared", decision, "");
  std::vector<std::string> dropped;
  for (Rows rows = database.query("SELECT name FROM settings WHERE instr(name, ?) = 1", prefix);
       rows.next();) {
    const std::string_view event_type = rows.bytes(0).substr(prefix.size());
    if (std::ranges::count(event_types, event_type) == 0) dropped.emplace_back(event_type);
  }
  for (const std::string& event_type : dropped) {
    database.run("DELETE FROM settings WHERE name IN (?, ?)", prefix + event_type,
                 type_setting("history", decision, event_type));
  }
  for (const std::string& event_type : event_types) {
    database.run("INSERT OR IGNORE INTO settings VALUES (?, ?)", prefix + event_type,
                 last_sequence(database));
  }
}

void resume_series(Database& database, std::string_view decision, const SeriesOrigin& origin) {
  const std::optional<int64_t> paused_at = series_paused_at(database, decision, origin.series);
  if (!paused_at) return;
  database.run("INSERT OR REPLACE INTO series VALUES (?, ?, ?, NULL)", decision, origin.series,
               since_after_catching_up(database, decision, origin, *paused_at));
}

void begin_series(Database& database, std::string_view decision, int64_t series, int64_t since) {
  database.run(
      "UPDATE series SET since = ? "
      "WHERE decision = ? AND series = ? AND since IS NULL AND paused_at IS NULL",
      since, decision, series);
}

void note_missed(Database& database, std::string_view decision, int64_t series, int64_t time) {
  database.run(
      "UPDATE series SET since = max(coalesce(since, ?1), ?1) WHERE decision = ?2 AND series = ?3",
      time + 1, decision, series);
}

std::vector<TimeSpan> loaded_histories(Database& database, std::string_view decision,
                                       std::string_view event_type) {
  std::vector<TimeSpan> spans;
  std::istringstream listed(
      read_setting(database, type_setting("loaded", decision, event_type)).value_or(""));
  for (TimeSpan span; listed >> span.first >> span.last;) spans.push_back(span);
  return spans;
}

void note_history(Database& database, const LoadedHistory& history) {
  const std::string loaded = type_setting("loaded", history.decision, history.event_type);
  write_setting(database, loaded,
                fmt::format("{}{} {} ", read_setting(database, loaded).value_or(""),
                            history.span.first, history.span.last));
  const std::string setting = type_setting("history", history.decision, history.event_type);
  write_setting(
      database, setting,
      std::to_string(*earlier_of(read_number_setting(database, setting), history.span.first)));
  for (const int64_t series : history.series) {
    if (history.span.first < series_lost_until(database, series))
      write_setting(database, lost_setting(series), std::to_string(history.span.first));
    database.run(
        "INSERT INTO series VALUES (?1, ?2, ?3, ?4) "
        "ON CONFLICT DO UPDATE SET since = min(coalesce(since, ?3), ?3)",
        history.decision, series, history.span.first,
        series_paused_at(database, history.decision, series));
  }
}

void note_events_removed(Database& database, int64_t series, int64_t time) {
  if (time >= series_lost_until(database, series))
    write_setting(database, lost_setting(series), std::to_string(time + 1));
}

void distrust_series(Database& database, bool gone) {
  write_setting(database, "repaired", "1");  // For the series whose rows are lost.
  database.run("UPDATE series SET since = iif(? OR paused_at NOT NULL, NULL, since), paused_at = ?",
               int64_t{gone}, kDistrusted);
}

}  // namespace tael::decision
