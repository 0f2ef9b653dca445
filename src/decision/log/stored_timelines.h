#pragma once

#include <span>
#include <string>
#include <vector>

#include "decision/features/timeline.h"
#include "decision/log/posting.h"

// The events of windows in a state folder. Each is first a row of the table `events`, which is all
// that a quiet key ever has. Once a key has many such rows, they are folded into its timeline,
// whose head and pages are rows of `pages`. An event may be in both places, and then counts once.

namespace tael::decision {

// A folder of feature state 1 has only the rows.
bool has_timelines(Database& database);
void create_timeline_tables(Database& database);

// An event as a row, and back.
Posting posting_of(const Vault& vault, std::string key, const Event& event);
Event event_in(const Vault& vault, const Posting& posting);

// For one connection. Whatever writes does so in the caller's transaction.
class StoredTimelines final : public TimelineSource {
 public:
  // A key with this many rows is worth folding.
  static constexpr int64_t kRowsToFold = 48;

  StoredTimelines(Database& database, const Vault& vault) : database_(database), vault_(vault) {}

  // All of a key's timeline, with its rows from a time on added. It opens pages through `source`.
  Timeline read(const std::string& key, int64_t from, TimelineSource& source);
  // Without the rows.
  Timeline load(const std::string& key);
  void save(const std::string& key, Timeline& timeline);

  // Moves the oldest of a key's rows into its timeline, with `more`, and leaves that open at the
  // edges. Returns how many rows, which is 0 once none is left.
  int64_t fold(const std::string& key, std::span<const Posting> more = {},
               std::span<const int64_t> edges = {});
  // Adds events, as rows if they are few.
  void add(const std::string& key, std::vector<Event> events);

  // The first key after this one that has a timeline, or that has rows enough to need one.
  std::optional<std::string> next_key(std::string_view key);
  std::optional<std::string> next_busy_key(std::string_view key);

  // Takes some of the values that were last seen before a time out of a key's index, and needs no
  // key to the vault. False if there were none.
  bool forget_values(std::string_view key, int64_t before);

  std::optional<std::string> page(std::string_view key, int64_t number) override;
  int64_t count_values(std::string_view key, TimeSpan span,
                       std::span<const double> except) override;
  bool has_value(std::string_view key, TimeSpan span, double value,
                 std::span<const Position> except) override;

 private:
  Timeline from_head(const std::string& key, std::string_view sealed, TimelineSource& source);
  void index_values(std::string_view key, const TimelineChanges& changes);
  bool has_token(std::string_view key, TimeSpan span, int64_t token,
                 std::span<const Position> except = {});

  Database& database_;
  const Vault& vault_;
};

// A value as an index of one key's values has it. With a key to the vault, that is a digest.
int64_t value_token(const Vault& vault, std::string_view key, double value);

}  // namespace tael::decision
