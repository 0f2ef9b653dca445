#include "decision/log/removal.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/hex.h"
#include "decision/features/value_text.h"
#include "decision/features/wall_clock.h"
#include "decision/log/backlog.h"
#include "decision/log/follow_up.h"
#include "decision/log/reader.h"
#include "decision/log/series.h"
#include "decision/log/stored_timelines.h"
#include "decision/log/version_copies.h"

namespace tael::decision {
namespace {

constexpr int64_t kRowsInStep = 500;

// A row that keeps its size is overwritten where it lies. One that shrank or went would have SQLite
// move its neighbours, which leaves copies of them where a later erasure cannot reach.
void blank_entries(Database& database, int64_t first, int64_t last) {
  database.run(
      "UPDATE log SET erased = 1, customer = zeroblob(length(customer)), "
      "request = zeroblob(length(request)), salt = zeroblob(length(salt)), "
      "events = zeroblob(length(events)), body = zeroblob(length(body)) "
      "WHERE seq BETWEEN ? AND ? AND NOT erased",
      first, last);
}

// Before entries are blanked, or a server that still held their postings would file them later.
void file_everything(Writer& writer) {
  Backlog backlog(writer.database());
  file_backlog(writer, backlog);
}

// A table of events or of their ids, walked in the order of its key.
struct EventTable {
  // Gives key, time, id, expires and customer, for the rows after three of them.
  const char* select;
  const char* remove;
};

constexpr EventTable kEvents = {
    "SELECT key, time, id, expires, customer FROM events WHERE (key, time, id) > (?, ?, ?) "
    "ORDER BY key, time, id LIMIT 2000",
    "DELETE FROM events WHERE key = ? AND time = ? AND id = ?"};
constexpr EventTable kEventIds = {
    "SELECT key, time, 0, expires, customer FROM event_ids WHERE key > ?1 AND ?2 = ?2 AND ?3 = ?3 "
    "ORDER BY key LIMIT 2000",
    "DELETE FROM event_ids WHERE key = ? AND time = ? AND 0 = ?"};

// Removes the rows for which `goes` holds. `removing` hears of each step's, in its transaction.
int64_t remove_events(
    Writer& writer, const EventTable& table, FunctionRef<bool(const Posting& row)> goes,
    FunctionRef<bool()> may_go_on = [] { return true; },
    FunctionRef<void(std::span<const Posting>)> removing = [](std::span<const Posting>) {}) {
  int64_t removed = 0;
  std::vector<Posting> doomed;
  Posting row;
  for (bool has_more = true; has_more;) {
    has_more = false;
    const Posting start = row;
    for (Rows rows = writer.database().query(table.select, Blob{start.key}, start.time, start.id);
         std::ssize(doomed) < kRowsInStep && rows.next(); has_more = true) {
      row = event_in_row(rows);
      if (goes(row)) doomed.push_back(row);
    }
    has_more = has_more && may_go_on();
    if (doomed.empty() || (has_more && std::ssize(doomed) < kRowsInStep)) continue;
    writer.transact([&](LogTransaction& transaction) {
      for (const Posting& each : doomed)
        removed += transaction.database.run(table.remove, Blob{each.key}, each.time, each.id);
      removing(doomed);
    });
    doomed.clear();
  }
  return removed;
}

void note_expired_through(Database& database, int64_t second) {
  if (read_number_setting(database, "swept_through") < second)
    write_setting(database, "swept_through", std::to_string(second));
}

// Removes the events in timelines for which `goes` holds.
void remove_folded_events(Writer& writer, const Vault& vault,
                          FunctionRef<bool(const Posting& row)> goes) {
  Database& database = writer.database();
  if (!has_timelines(database)) return;
  StoredTimelines timelines(database, vault);
  for (std::optional<std::string> key = ""; (key = timelines.next_key(*key));) {
    std::vector<Position> doomed;
    // While this statement is open, no page that the head names can go.
    if (Rows snapshot = database.query("SELECT 1 FROM pages"); snapshot.next()) {
      timelines.load(*key).scan({INT64_MIN, 0}, [&](const Event& event) {
        const auto id = static_cast<int64_t>(event.id);
        if (goes({.key = *key, .time = event.time, .id = id, .customer = event.customer}))
          doomed.push_back(event.position());
        return true;
      });
    }
    for (std::span<const Position> rest = doomed; !rest.empty();) {
      const auto step = rest.first(std::min<size_t>(rest.size(), kRowsInStep));
      writer.transact([&](LogTransaction& /*transaction*/) {
        Timeline timeline = timelines.load(*key);
        for (const Position& position : step) timeline.remove(position);
        timelines.save(*key, timeline);
      });
      rest = rest.subspan(step.size());
    }
  }
}

// Removes the pages that have expired, and with a timeline's head its index of values. A reader
// drops what has expired by `swept_through`, and so never looks for such a page.
void expire_pages(Writer& writer, int64_t second, FunctionRef<bool()> may_go_on) {
  Database& database = writer.database();
  if (!has_timelines(database)) return;
  const Vault no_key;
  StoredTimelines timelines(database, no_key);
  const auto expire = [&](int64_t row) {
    Rows found = database.query(
        "SELECT key, number, latest FROM pages WHERE rowid = ? AND expires <= ?", row, second);
    if (!found.next()) return true;
    if (const std::string key(found.bytes(0)); found.integer(1) == 0) {
      note_events_removed(database, series_in_key(key).value(), found.integer(2));
      if (timelines.forget_values(key, INT64_MAX)) return false;
    }
    database.run("DELETE FROM pages WHERE rowid = ?", row);
    return true;
  };
  for (int64_t last = 0; may_go_on();) {
    std::vector<int64_t> old;
    const int64_t first = last;
    for (Rows rows = database.query("SELECT rowid, expires FROM pages WHERE rowid > ? LIMIT ?",
                                    first, kRowsInStep);
         rows.next();) {
      last = rows.integer(0);
      if (rows.integer(1) <= second) old.push_back(last);
    }
    if (last == first) return;
    while (!old.empty()) {
      writer.transact([&](LogTransaction& /*transaction*/) {
        note_expired_through(database, second);
        while (!old.empty() && expire(old.back())) old.pop_back();
      });
    }
  }
}

// Goes through a log once, and then through what has been appended since, for one subject.
class SubjectSearch {
 public:
  SubjectSearch(const StateFolder& folder, Database& database, const Subject& subject)
      : folder_(folder),
        database_(database),
        tenant_(subject.tenant),
        key_(customer_key_of(folder.vault(), subject.customer)) {
    search(true);
  }

  const std::string& key() const { return key_; }
  // What has come since is a new visit by the customer, which stays. Shadows and follow-ups are the
  // exception, as they are recorded late.
  void search_on() { search(false); }

  std::vector<int64_t> sequences;
  std::set<int64_t> events_that_stay;
  Erasure erasure;

 private:
  void search(bool is_first) {
    EntryCursor cursor(database_);
    for (cursor.skip_through(searched_); const Entry* entry = cursor.peek(); cursor.advance()) {
      searched_ = entry->sequence;
      const bool is_tenants = tenant_.empty() || entry->tenant == tenant_;
      const bool is_record = entry->kind == EntryKind::Decision;
      if (entry->is_erased) continue;
      if (entry->customer != key_) {
        if (is_record && is_tenants && entry->customer.empty()) ++erasure.records_without_customer;
      } else if (is_tenants && (is_first || !entry->is_event())) {
        sequences.push_back(entry->sequence);
        erasure.records += is_record ? 1 : 0;
      } else if (entry->is_event()) {
        events_that_stay.insert(unpack(event_key_in(folder_, *entry)));
      } else if (entry->is_follow_up()) {
        events_that_stay.insert(unpack(claim_key_of(folder_.vault(), *entry, entry->kind)));
      }
    }
  }

  const StateFolder& folder_;
  Database& database_;
  const std::string tenant_;
  const std::string key_;
  int64_t searched_ = 0;
};

void erase_entries(Writer& writer, SubjectSearch& search) {
  writer.transact([&](LogTransaction& transaction) {
    search.search_on();
    for (const int64_t sequence : search.sequences)
      blank_entries(transaction.database, sequence, sequence);
    std::string note;
    JsonWriter json(note);
    json.begin_object().member("note", "erasure").key("entries").array(search.sequences);
    json.end_object();
    transaction.append_note(note);
  });
}

void declare_expired(Writer& writer, int64_t sequence, const std::string& hash) {
  writer.transact([&](LogTransaction& transaction) {
    if (expired_through(transaction.database) >= sequence) return;
    write_setting(transaction.database, "expired_through", std::to_string(sequence));
    write_setting(transaction.database, "expired_hash", hash);
    transaction.append_note(
        fmt::format(R"({{"note":"expiry","through":{},"hash":"{}"}})", sequence, hash));
    // The digests of the versions' copies must stay in the chain.
    for (Rows kept =
             transaction.database.query("SELECT value FROM settings WHERE name GLOB 'version *'");
         kept.next();)
      transaction.append_note(std::string(kept.bytes(0)));
  });
}

}  // namespace

std::vector<int64_t> events_of_namesakes(const StateFolder& folder, const Subject& subject) {
  if (subject.tenant.empty()) return {};
  const std::unique_ptr<Database> database = folder.connect();
  const SubjectSearch search(folder, *database, subject);
  return {search.events_that_stay.begin(), search.events_that_stay.end()};
}

Erasure erase_customer(const StateFolder& folder, const Subject& subject) {
  Writer writer(folder);
  SubjectSearch search(folder, writer.database(), subject);
  const std::string& key = search.key();
  file_everything(writer);
  if (!search.sequences.empty()) erase_entries(writer, search);
  // An expiry that is under way, or was cut off, hides entries before it has blanked them.
  std::vector<int64_t> expired;
  for (Rows rows = writer.database().query("SELECT seq FROM log WHERE seq <= ? AND customer = ?",
                                           expired_through(writer.database()), Blob{key});
       rows.next();)
    expired.push_back(rows.integer(0));
  writer.transact([&](LogTransaction& transaction) {
    for (const int64_t sequence : expired) blank_entries(transaction.database, sequence, sequence);
    transaction.database.run(
        "DELETE FROM last_scores WHERE customer = ? AND NOT EXISTS "
        "(SELECT 1 FROM log WHERE log.seq = last_scores.seq AND NOT erased)",
        Blob{key});
  });
  const auto is_theirs = [&](const Posting& row, int64_t event) {
    if (row.customer != unpack(key)) return false;
    search.search_on();
    return !search.events_that_stay.contains(event);
  };
  Erasure& erasure = search.erasure;
  std::set<Posting> erased;  // An event may be both a row and in a timeline.
  const auto goes = [&](const Posting& row) {
    erasure.events_without_customer += row.customer ? 0 : 1;
    if (!is_theirs(row, row.id)) return false;
    erased.insert(row);
    return true;
  };
  // In this order, as a server may be folding rows into timelines.
  remove_events(writer, kEvents, goes);
  remove_folded_events(writer, folder.vault(), goes);
  erasure.events = std::ssize(erased);
  remove_events(writer, kEventIds,
                [&](const Posting& row) { return is_theirs(row, unpack(row.key)); });
  ChangeCounter(folder).advance();
  writer.flush_old_pages();
  return erasure;
}

int64_t expire_records(const StateFolder& folder, int64_t before) {
  // Deleting a row moves those near it, so the last rows to expire stay, blank, as a buffer.
  constexpr int64_t kBlankRowsKept = 256;
  Writer writer(folder);
  Database& database = writer.database();
  int64_t records = 0;
  std::optional<Entry> last;
  for (EntryCursor cursor(database); const Entry* entry = cursor.peek(); cursor.advance()) {
    if (entry->recorded >= before) break;
    if (entry->kind == EntryKind::Note) continue;
    records += entry->kind == EntryKind::Decision ? 1 : 0;
    last = *entry;
  }
  if (last) declare_expired(writer, last->sequence, to_hex(last->hash));

  const int64_t through = expired_through(database);
  const int64_t first = database.integer("SELECT min(seq) FROM log").value_or(1);
  if (!database.integer("SELECT 1 FROM log WHERE seq <= ? AND NOT erased", through)) return records;
  if (filed_through(database) < through) file_everything(writer);
  for (int64_t from = first; from <= through; from += kRowsInStep) {
    writer.transact([&](LogTransaction& /*transaction*/) {
      const int64_t to = std::min(from + kRowsInStep - 1, through);
      blank_entries(database, from, to);
      database.run(
          "DELETE FROM ids WHERE (id_key, seq) IN "
          "(SELECT id_key, seq FROM log WHERE seq BETWEEN ? AND ?)",
          from, to);
      database.run("DELETE FROM log WHERE seq <= ?", to - kBlankRowsKept);
    });
  }
  writer.transact([&](LogTransaction& /*transaction*/) {
    database.run("DELETE FROM last_scores WHERE seq <= ?", through);
  });
  expire_versions(folder, writer);
  writer.flush_old_pages();
  return records;
}

void expire_events(const StateFolder& folder, int64_t now, FunctionRef<bool()> may_go_on) {
  Writer writer(folder);
  writer.database().watch_write_ahead_log(nullptr);  // The journal makes the checkpoints.
  const int64_t second = now / 1'000'000;
  const auto has_expired = [&](const Posting& row) { return row.expires <= second; };
  const auto note_time = [&](std::span<const Posting> /*rows*/) {
    note_expired_through(writer.database(), second);
  };
  // A request that comes very late must learn that its window is no longer whole.
  const auto note_gaps = [&](std::span<const Posting> rows) {
    note_time(rows);
    std::map<int64_t, int64_t> latest;  // By series.
    for (const Posting& row : rows) {
      if (const std::optional<int64_t> series = series_in_key(row.key)) {
        int64_t& time = latest.try_emplace(*series, row.time).first->second;
        time = std::max(time, row.time);
      }
    }
    for (const auto& [series, time] : latest) note_events_removed(writer.database(), series, time);
  };
  remove_events(writer, kEvents, has_expired, may_go_on, note_gaps);
  expire_pages(writer, second, may_go_on);
  remove_events(writer, kEventIds, has_expired, may_go_on, note_time);
}

int64_t advance_trusted_time(const StateFolder& folder, Duration running, int64_t at_least) {
  // So a server that runs for a quarter of each day keeps up, and with a clock that is far ahead it
  // takes eight hours to use up the day for which events outlive their windows by default.
  constexpr int64_t kGain = 4;
  constexpr int64_t kAllowance = 60'000'000;  // For the time that a restart takes.
  Writer writer(folder);
  int64_t trusted = 0;
  writer.transact([&](LogTransaction& transaction) {
    trusted = read_number_setting(transaction.database, "trusted_time")
                  .value_or(latest_recorded(transaction.database));
    const int64_t gained =
        trusted + kGain * std::chrono::duration_cast<std::chrono::microseconds>(running).count();
    trusted = std::max(trusted, std::min(std::max(gained, at_least), wall_time()));
    write_setting(transaction.database, "trusted_time", std::to_string(trusted));
  });
  return std::min(trusted + kAllowance, wall_time());
}

}  // namespace tael::decision
