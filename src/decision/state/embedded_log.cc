// The embedded store as a DecisionLog, and its part in building one series from another.

#include "decision/log/reader.h"
#include "decision/state/embedded_store.h"
#include "decision/state/stored_edges.h"

namespace tael::decision {

bool EmbeddedStore::is_failing() { return folder_.health().has_stopped() || journal_.is_failing(); }

int64_t EmbeddedStore::last_sequence() { return decision::last_sequence(*readers_.borrow()); }

std::vector<Entry> EmbeddedStore::entries_after(int64_t sequence, int64_t most) {
  const Pool<Database>::Loan database = readers_.borrow();
  std::vector<Entry> entries;
  EntryCursor cursor(*database);
  for (cursor.skip_through(sequence); std::ssize(entries) < most && cursor.peek(); cursor.advance())
    entries.push_back(*cursor.peek());
  return entries;
}

std::string EmbeddedStore::body_of(const Entry& entry) const { return open_body(folder_, entry); }

std::string EmbeddedStore::event_key_of(const Entry& entry) const {
  return event_key_in(folder_, entry);
}

void EmbeddedStore::update_indexes() {
  Writer writer(folder_);
  Backlog backlog(writer.database());
  file_backlog(writer, backlog);
}

std::optional<std::string> EmbeddedStore::setting(std::string_view name) {
  return read_setting(*readers_.borrow(), name);
}

void EmbeddedStore::keep_setting(std::string_view name, const std::string& value, bool is_noted) {
  if (setting(name) == value) return;
  journal_.write_now([&](LogTransaction& transaction) {
    write_setting(transaction.database, name, value);
    if (is_noted) transaction.append_note(value);
  });
}

void EmbeddedStore::read_events(std::string_view decision, int64_t after,
                                FunctionRef<void(const Entry&)> visit) {
  const Pool<Database>::Loan database = readers_.borrow();
  EntryCursor cursor(*database);
  for (cursor.skip_through(after); const Entry* entry = cursor.peek(); cursor.advance()) {
    if (entry->is_event() && !entry->is_erased && entry->decision == decision) visit(*entry);
  }
}

std::optional<int64_t> EmbeddedStore::paused_at(std::string_view decision, int64_t series) {
  return series_paused_at(*readers_.borrow(), decision, series);
}

void EmbeddedStore::change_series(FunctionRef<void(Database&)> change) {
  journal_.write_now([&](LogTransaction& transaction) { change(transaction.database); });
  const std::lock_guard lock(since_mutex_);
  since_.clear();
}

void EmbeddedStore::declare_event_types(std::string_view decision,
                                        std::span<const std::string> event_types) {
  change_series(
      [&](Database& database) { decision::declare_event_types(database, decision, event_types); });
}

void EmbeddedStore::resume_series(std::string_view decision, std::span<const SeriesOrigin> series) {
  change_series([&](Database& database) {
    for (const SeriesOrigin& origin : series) decision::resume_series(database, decision, origin);
  });
  outside_changes_.advance();
}

void EmbeddedStore::distrust_series() {
  change_series([](Database& database) { decision::distrust_series(database, true); });
}

void EmbeddedStore::feed_only(const std::string& decision, std::span<const int64_t> series) {
  change_series([&](Database& database) { pause_other_series(database, decision, series); });
}

void EmbeddedStore::note_history(const LoadedHistory& history) {
  change_series([&](Database& database) { decision::note_history(database, history); });
  outside_changes_.advance();
}

std::vector<TimeSpan> EmbeddedStore::histories(const std::string& decision,
                                               const std::string& event_type) {
  const Pool<Database>::Loan database = readers_.borrow();
  std::vector<TimeSpan> spans = loaded_histories(*database, decision, event_type);
  if (!event_type.empty()) return spans;
  // The first that needed no decision, and the first that had one.
  for (const std::optional<int64_t> first :
       {read_number_setting(*database, "first live " + decision),
        database->integer(
            "SELECT time FROM log WHERE kind = 0 AND decision = ? ORDER BY seq LIMIT 1",
            decision)}) {
    if (first) spans.push_back({*first, INT64_MAX});
  }
  return spans;
}

// Each step reads and writes in one transaction, so an erasure comes wholly before it or after.
void EmbeddedStore::copy_series(const SeriesCopy& copy) {
  constexpr int64_t kRowsInStep = 2000;
  const Vault& vault = folder_.vault();
  const std::string edges = key_of_edges(vault, copy.from);
  const auto copy_row = [&](Database& database, Posting row) {
    if (!copy.takes(row.id)) return;
    if (row.key == edges) {
      row.key = key_of_edges(vault, copy.to);
      row.value = move_edge(vault, row, copy.mask);
    } else {
      row.key = window_key(row.key, copy.mask, copy.to, copy.kind);
    }
    row.expires += copy.longer_by / 1'000'000;
    file_posting(database, row);
  };
  Posting last;
  for (int64_t read = kRowsInStep; read == kRowsInStep;) {
    journal_.write_now([&](LogTransaction& transaction) {
      const Posting after = last;
      std::vector<Posting> found;
      read = 0;
      for (Rows rows = transaction.database.query(
               "SELECT key, time, id, expires, customer, value FROM events "
               "WHERE (key, time, id) > (?, ?, ?) ORDER BY key, time, id LIMIT ?",
               Blob{after.key}, after.time, after.id, kRowsInStep);
           rows.next(); ++read) {
        last = event_in_row(rows);
        if (last.key != edges && series_in_key(last.key) != copy.from) continue;
        found.emplace_back(last).value = rows.bytes(5);
      }
      for (Posting& row : found) copy_row(transaction.database, std::move(row));
    });
  }
  copy_timelines(copy);  // After the rows, as those may be folded meanwhile.
}

std::vector<Entry> EmbeddedStore::unshared(int64_t most) {
  const Pool<Database>::Loan database = readers_.borrow();
  std::vector<Entry> entries;
  for (Rows rows = database->query("SELECT seq FROM unshared ORDER BY seq LIMIT ?", most);
       rows.next();) {
    entries.push_back(Entry::at(*database, rows.integer(0))
                          .value_or(Entry{.sequence = rows.integer(0), .is_erased = true}));
  }
  return entries;
}

void EmbeddedStore::mark_shared(int64_t through) {
  journal_.write_now([&](LogTransaction& transaction) {
    transaction.database.run("DELETE FROM unshared WHERE seq <= ?", through);
  });
}

}  // namespace tael::decision
