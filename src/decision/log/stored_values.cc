// The index of a busy key's distinct values, in a state folder.
//
// `sightings` has a row for each event, in order of value. `last_seen` has, with a `width` of 0, a
// row for each value at the latest time that it was seen. Its other rows count those by the second,
// the minute, the hour and the day. So the values seen since a time are the sum of a few rows.
// Only a minute that has had many values is counted by the second, as each kind of row costs an
// event one more page to write.

#include <algorithm>
#include <bit>
#include <map>

#include "decision/log/stored_timelines.h"

namespace tael::decision {
namespace {

constexpr int64_t kSecond = 1'000'000;
constexpr int64_t kMinute = 60 * kSecond;
constexpr int64_t kBucketWidths[] = {kSecond, kMinute, 60 * kMinute, 24 * 60 * kMinute};
constexpr int64_t kMostValuesOfPlainMinute = 128;

int64_t bucket_of(int64_t time, int64_t width) { return time - (time % width + width) % width; }

bool has_seconds(Database& database, Blob key, int64_t minute) {
  return database
      .integer("SELECT 1 FROM last_seen WHERE key = ? AND width = ? AND time >= ? AND time < ?",
               key, kSecond, minute, minute + kMinute)
      .has_value();
}

// Moves values in `last_seen`, and changes each count once for all of them.
class LastSeenChanges {
 public:
  LastSeenChanges(Database& database, std::string_view key) : database_(database), key_{key} {}

  void move(int64_t token, std::optional<int64_t> from, std::optional<int64_t> to) {
    if (from == to) return;
    if (from) {
      database_.run("DELETE FROM last_seen WHERE key = ? AND width = 0 AND time = ? AND value = ?",
                    key_, *from, token);
    }
    if (to) database_.run("INSERT INTO last_seen VALUES (?, 0, ?, ?, 1)", key_, *to, token);
    for (const int64_t width : kBucketWidths) {
      if (from) --counts_[{width, bucket_of(*from, width)}];
      if (to) ++counts_[{width, bucket_of(*to, width)}];
    }
  }

  void finish() {
    for (const auto& [bucket, change] : counts_) {
      const auto [width, time] = bucket;
      if (change == 0 || (width == kSecond && !had_seconds(bucket_of(time, kMinute)))) continue;
      change_count(width, time, change);
      if (width == kMinute && change > 0 && !had_seconds(time)) count_seconds_if_many(time);
    }
  }

 private:
  void change_count(int64_t width, int64_t time, int64_t change) {
    const bool is_emptied =
        change < 0 && database_.run(
                          "DELETE FROM last_seen WHERE key = ? AND width = ? AND "
                          "time = ? AND value = 0 AND count = ?",
                          key_, width, time, -change) > 0;
    if (is_emptied) return;
    database_.run(
        "INSERT INTO last_seen VALUES (?1, ?2, ?3, 0, ?4) "
        "ON CONFLICT DO UPDATE SET count = count + ?4",
        key_, width, time, change);
  }

  // Whether the minute was counted by the second before these changes.
  bool had_seconds(int64_t minute) {
    const auto [known, is_new] = had_seconds_.try_emplace(minute);
    if (is_new) known->second = has_seconds(database_, key_, minute);
    return known->second;
  }

  void count_seconds_if_many(int64_t minute) {
    if (database_.integer("SELECT count FROM last_seen WHERE key = ? AND width = ? AND time = ?",
                          key_, kMinute, minute) <= kMostValuesOfPlainMinute)
      return;
    database_.run(
        "INSERT INTO last_seen SELECT ?1, ?2, time - (time - ?3) % ?2, 0, count(*) FROM last_seen "
        "WHERE key = ?1 AND width = 0 AND time >= ?3 AND time < ?4 GROUP BY 3",
        key_, kSecond, minute, minute + kMinute);
  }

  Database& database_;
  Blob key_;
  std::map<std::pair<int64_t, int64_t>, int64_t> counts_;  // By width and time.
  std::map<int64_t, bool> had_seconds_;
};

}  // namespace

int64_t value_token(const Vault& vault, std::string_view key, double value) {
  const auto bits = std::bit_cast<int64_t>(value);
  return vault.has_key() ? vault.digest({"token", key, Packed(bits)}).number() : bits;
}

void StoredTimelines::index_values(std::string_view key, const TimelineChanges& changes) {
  const auto last_seen = [&](int64_t token) {
    return database_.integer("SELECT max(time) FROM sightings WHERE key = ? AND value = ?",
                             Blob{key}, token);
  };
  LastSeenChanges moves(database_, key);
  for (const Event& event : changes.unindexed) {
    const int64_t token = value_token(vault_, key, event.value);
    const std::optional<int64_t> before = last_seen(token);
    database_.run("DELETE FROM sightings WHERE key = ? AND value = ? AND time = ? AND id = ?",
                  Blob{key}, token, event.time, static_cast<int64_t>(event.id));
    moves.move(token, before, last_seen(token));
  }
  for (const Event& event : changes.indexed) {
    const int64_t token = value_token(vault_, key, event.value);
    const std::optional<int64_t> before = last_seen(token);
    if (before && changes.lost_until != INT64_MIN) {
      database_.run("DELETE FROM sightings WHERE key = ? AND value = ? AND time < ?", Blob{key},
                    token, std::min(changes.lost_until, *before));
    }
    database_.run("INSERT OR IGNORE INTO sightings VALUES (?, ?, ?, ?)", Blob{key}, token,
                  event.time, static_cast<int64_t>(event.id));
    moves.move(token, before, std::max(before, std::optional(event.time)));
  }
  moves.finish();
  if (changes.lost_until != INT64_MIN) forget_values(key, changes.lost_until);
}

bool StoredTimelines::forget_values(std::string_view key, int64_t before) {
  std::vector<std::pair<int64_t, int64_t>> old;
  for (Rows rows = database_.query(
           "SELECT value, time FROM last_seen WHERE key = ? AND width = 0 AND time < ? LIMIT 256",
           Blob{key}, before);
       rows.next();)
    old.emplace_back(rows.integer(0), rows.integer(1));
  LastSeenChanges moves(database_, key);
  for (const auto& [token, time] : old) {
    database_.run("DELETE FROM sightings WHERE key = ? AND value = ?", Blob{key}, token);
    moves.move(token, time, std::nullopt);
  }
  moves.finish();
  return !old.empty();
}

bool StoredTimelines::has_token(std::string_view key, TimeSpan span, int64_t token,
                                std::span<const Position> except) {
  for (Rows rows = database_.query(
           "SELECT time, id FROM sightings WHERE key = ? AND value = ? AND time BETWEEN ? AND ?",
           Blob{key}, token, span.first, span.last);
       rows.next();) {
    if (std::ranges::count(except, Position(rows.integer(0), rows.integer(1))) == 0) return true;
  }
  return false;
}

bool StoredTimelines::has_value(std::string_view key, TimeSpan span, double value,
                                std::span<const Position> except) {
  return has_token(key, span, value_token(vault_, key, value), except);
}

int64_t StoredTimelines::count_values(std::string_view key, TimeSpan span,
                                      std::span<const double> except) {
  const auto next = [&](int width) {
    return bucket_of(span.first + kBucketWidths[width] - 1, kBucketWidths[width]);
  };
  // While this statement is open, the others see the index as it does.
  Rows snapshot = database_.query("SELECT 1 FROM sqlite_master");
  snapshot.next();
  const bool is_by_second = has_seconds(database_, Blob{key}, bucket_of(span.first, kMinute));
  Rows since = database_.query(
      "WITH counts AS NOT MATERIALIZED (SELECT width, time, count FROM last_seen WHERE key = ?1) "
      "SELECT (SELECT total(count) FROM counts WHERE width = 0 AND time >= ?2 AND time < ?3) + "
      "(SELECT total(count) FROM counts WHERE width = ?7 AND time >= ?3 AND time < ?4) + "
      "(SELECT total(count) FROM counts WHERE width = ?8 AND time >= ?4 AND time < ?5) + "
      "(SELECT total(count) FROM counts WHERE width = ?9 AND time >= ?5 AND time < ?6) + "
      "(SELECT total(count) FROM counts WHERE width = ?10 AND time >= ?6)",
      Blob{key}, span.first, next(is_by_second ? 0 : 1), next(1), next(2), next(3),
      kBucketWidths[0], kBucketWidths[1], kBucketWidths[2], kBucketWidths[3]);
  since.next();
  int64_t count = since.integer(0);
  for (Rows later =
           database_.query("SELECT value FROM last_seen WHERE key = ? AND width = 0 AND time > ?",
                           Blob{key}, span.last);
       later.next();)
    count -= has_token(key, span, later.integer(0)) ? 0 : 1;
  for (const double value : except) count -= has_value(key, span, value, {}) ? 1 : 0;
  return count;
}

}  // namespace tael::decision
