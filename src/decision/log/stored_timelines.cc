#include "decision/log/stored_timelines.h"

#include <algorithm>
#include <bit>

#include "decision/log/state_folder.h"

namespace tael::decision {
namespace {

constexpr int64_t kEventsInFold = 4096;

}  // namespace

bool has_timelines(Database& database) {
  return database.integer("SELECT 1 FROM sqlite_master WHERE name = 'pages'").has_value();
}

// A head is the page numbered 0, and `latest` is the time of its newest event. stored_values.cc
// describes the other two tables.
void create_timeline_tables(Database& database) {
  database.run_script(R"(
CREATE TABLE IF NOT EXISTS pages (
  key BLOB, number INTEGER, latest INTEGER, expires INTEGER, body BLOB, UNIQUE (key, number));
CREATE TABLE IF NOT EXISTS sightings (
  key BLOB, value INTEGER, time INTEGER, id INTEGER,
  PRIMARY KEY (key, value, time, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS last_seen (
  key BLOB, width INTEGER, time INTEGER, value INTEGER, count INTEGER,
  PRIMARY KEY (key, width, time, value)) WITHOUT ROWID;
)");
}

// The value is a float64. Where the order of events matters, their arrival and text follow it.
Posting posting_of(const Vault& vault, std::string key, const Event& event) {
  std::string value(Packed(std::bit_cast<int64_t>(event.value)));
  if (kind_in_key(key).holds == SummaryKind::Ends)
    value.append(Packed(event.arrival)).append(event.text);
  const auto id = static_cast<int64_t>(event.id);
  // With the context, equal amounts do not look equal.
  if (vault.has_key()) value = vault.seal(value, key + std::string(Packed(id)));
  return {.key = std::move(key),
          .time = event.time,
          .id = id,
          .expires = event.expires,
          .customer = event.customer,
          .value = std::move(value)};
}

Event event_in(const Vault& vault, const Posting& posting) {
  const std::string value = vault.open(posting.value);
  Event event{.time = posting.time,
              .id = static_cast<uint64_t>(posting.id),
              .value = std::bit_cast<double>(unpack(value)),
              .expires = posting.expires,
              .customer = posting.customer};
  if (value.size() >= 2 * sizeof(int64_t)) {
    event.arrival = unpack(std::string_view(value).substr(sizeof(int64_t)));
    event.text = value.substr(2 * sizeof(int64_t));
  }
  return event;
}

Timeline StoredTimelines::from_head(const std::string& key, std::string_view sealed,
                                    TimelineSource& source) {
  Timeline timeline(key, source, vault_.open(sealed));
  timeline.expire(read_number_setting(database_, "swept_through").value_or(0));
  return timeline;
}

// One statement, so that a fold comes wholly before it or after.
Timeline StoredTimelines::read(const std::string& key, int64_t from, TimelineSource& source) {
  Timeline timeline(key, source);
  Rows rows = database_.query(
      "SELECT NULL, 0, 0, body FROM pages WHERE key = ?1 AND number = 0 UNION ALL "
      "SELECT time, id, expires, value FROM events WHERE key = ?1 AND time >= ?2",
      Blob{key}, from);
  for (Posting row; rows.next();) {
    if (rows.is_null(0)) {
      timeline = from_head(key, rows.bytes(3), source);
      continue;
    }
    row.time = rows.integer(0);
    row.id = rows.integer(1);
    row.expires = rows.integer(2);
    row.value = rows.bytes(3);
    timeline.add(event_in(vault_, row));
  }
  return timeline;
}

Timeline StoredTimelines::load(const std::string& key) { return read(key, INT64_MAX, *this); }

std::optional<std::string> StoredTimelines::page(std::string_view key, int64_t number) {
  Rows rows =
      database_.query("SELECT body FROM pages WHERE key = ? AND number = ?", Blob{key}, number);
  return rows.next() ? std::optional(vault_.open(rows.bytes(0))) : std::nullopt;
}

void StoredTimelines::save(const std::string& key, Timeline& timeline) {
  TimelineChanges changes = timeline.save();
  if (changes.head.bytes.empty())
    changes.retired.push_back(0);
  else
    changes.written.push_back(std::move(changes.head));
  for (const int64_t number : changes.retired)
    database_.run("DELETE FROM pages WHERE key = ? AND number = ?", Blob{key}, number);
  for (const TimelineChanges::Page& page : changes.written) {
    database_.run(
        "INSERT INTO pages VALUES (?1, ?2, ?3, ?4, ?5) "
        "ON CONFLICT DO UPDATE SET latest = ?3, expires = ?4, body = ?5",
        Blob{key}, page.number, page.number == 0 ? changes.latest_time : 0, page.expires,
        Blob{vault_.seal(page.bytes, key)});
  }
  if (timeline.kind().holds == SummaryKind::Values) index_values(key, changes);
}

int64_t StoredTimelines::fold(const std::string& key, std::span<const Posting> more,
                              std::span<const int64_t> edges) {
  Timeline timeline = load(key);
  int64_t count = 0;
  Posting last;
  for (Rows rows = database_.query("SELECT key, time, id, expires, customer, value FROM events "
                                   "WHERE key = ? ORDER BY time, id LIMIT ?",
                                   Blob{key}, kEventsInFold);
       rows.next(); ++count) {
    (last = event_in_row(rows)).value = rows.bytes(5);
    timeline.add(event_in(vault_, last));
  }
  if (count > 0) {
    database_.run("DELETE FROM events WHERE key = ? AND (time, id) <= (?, ?)", Blob{key}, last.time,
                  last.id);
  }
  for (const Posting& posting : more) timeline.add(event_in(vault_, posting));
  for (const int64_t edge : edges) timeline.open_edge(edge);
  if (timeline.events_added() + timeline.pages_opened() > 0) save(key, timeline);
  return count;
}

void StoredTimelines::add(const std::string& key, std::vector<Event> events) {
  if (std::ssize(events) < kRowsToFold) {
    for (const Event& event : events) file_posting(database_, posting_of(vault_, key, event));
    return;
  }
  // An event that is there already keeps its value, so the rows go first.
  while (fold(key) > 0) continue;
  std::ranges::stable_sort(events, {}, &Event::position);
  Timeline timeline = load(key);
  for (Event& event : events) {
    const bool is_last = &event == &events.back();
    timeline.add(std::move(event));
    if (timeline.events_added() == kEventsInFold || is_last) save(key, timeline);
  }
}

std::optional<std::string> StoredTimelines::next_key(std::string_view key) {
  Rows rows =
      database_.query("SELECT key FROM pages WHERE key > ? ORDER BY key LIMIT 1", Blob{key});
  return rows.next() ? std::optional(std::string(rows.bytes(0))) : std::nullopt;
}

std::optional<std::string> StoredTimelines::next_busy_key(std::string_view key) {
  // The key of a graph's edges is shorter than a window's.
  Rows rows = database_.query(
      "SELECT key FROM events WHERE key > ? GROUP BY key "
      "HAVING count(*) >= ? AND length(key) > ? ORDER BY key LIMIT 1",
      Blob{key}, 2 * kRowsToFold, int64_t{Entry::kKeyBytes});
  return rows.next() ? std::optional(std::string(rows.bytes(0))) : std::nullopt;
}

}  // namespace tael::decision
