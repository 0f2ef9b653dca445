#include "decision/log/upkeep.h"

#include <filesystem>

#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hex.h"
#include "decision/features/value_text.h"
#include "decision/log/backlog.h"
#include "decision/log/reader.h"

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
  const char*
      select;  // Gives key, time, id, expires and customer, for the rows after three of them.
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

int64_t remove_events(Writer& writer, const EventTable& table,
                      FunctionRef<bool(int64_t expires, std::optional<int64_t> customer)> goes,
                      FunctionRef<bool()> may_go_on) {
  struct Place {
    std::string key;
    int64_t time = 0;
    int64_t id = 0;
  };
  int64_t removed = 0;
  std::vector<Place> doomed;
  Place after;
  for (bool has_more = true; has_more;) {
    has_more = false;
    const Place start = after;
    for (Rows rows = writer.database().query(table.select, Blob{start.key}, start.time, start.id);
         std::ssize(doomed) < kRowsInStep && rows.next(); has_more = true) {
      after = {std::string(rows.bytes(0)), rows.integer(1), rows.integer(2)};
      if (goes(rows.integer(3), rows.is_null(4) ? std::nullopt : std::optional(rows.integer(4))))
        doomed.push_back(after);
    }
    has_more = has_more && may_go_on();
    if (doomed.empty() || (has_more && std::ssize(doomed) < kRowsInStep)) continue;
    writer.transact([&](LogTransaction& transaction) {
      for (const Place& place : doomed)
        removed += transaction.database.run(table.remove, Blob{place.key}, place.time, place.id);
    });
    doomed.clear();
  }
  return removed;
}

// With the customer's shadows that have been recorded since the search, as those come late.
void erase_entries(Writer& writer, std::vector<int64_t> sequences, std::string_view customer,
                   int64_t searched_through) {
  writer.transact([&](LogTransaction& transaction) {
    for (Rows late = transaction.database.query(
             "SELECT seq FROM log WHERE seq > ? AND kind = ? AND customer = ?", searched_through,
             static_cast<int64_t>(EntryKind::Shadow), Blob{customer});
         late.next();)
      sequences.push_back(late.integer(0));
    std::string note;
    JsonWriter json(note);
    json.begin_object().member("note", "erasure").key("entries").array(sequences).end_object();
    for (const int64_t sequence : sequences)
      blank_entries(transaction.database, sequence, sequence);
    Entry entry = Entry::note(note);
    transaction.append(entry);
  });
}

void declare_expired(Writer& writer, int64_t sequence, const std::string& hash) {
  writer.transact([&](LogTransaction& transaction) {
    if (expired_through(transaction.database) >= sequence) return;
    write_setting(transaction.database, "expired_through", std::to_string(sequence));
    write_setting(transaction.database, "expired_hash", hash);
    Entry entry =
        Entry::note(fmt::format(R"({{"note":"expiry","through":{},"hash":"{}"}})", sequence, hash));
    transaction.append(entry);
    // The digests of the versions' copies must stay in the chain.
    for (Rows kept =
             transaction.database.query("SELECT value FROM settings WHERE name GLOB 'version *'");
         kept.next();) {
      entry = Entry::note(std::string(kept.bytes(0)));
      transaction.append(entry);
    }
  });
}

}  // namespace

Erasure erase_customer(const StateFolder& folder, std::string_view customer) {
  const std::string key = customer_key_of(folder.vault(), customer);
  Writer writer(folder);
  Erasure erasure;
  std::vector<int64_t> sequences;
  int64_t searched_through = 0;
  for (EntryCursor cursor(writer.database()); const Entry* entry = cursor.peek();
       cursor.advance()) {
    searched_through = entry->sequence;
    if (entry->customer == key) sequences.push_back(entry->sequence);
    if (entry->kind != EntryKind::Decision || entry->is_erased) continue;
    erasure.records += entry->customer == key ? 1 : 0;
    erasure.records_without_customer += entry->customer.empty() ? 1 : 0;
  }
  file_everything(writer);
  if (!sequences.empty()) erase_entries(writer, sequences, key, searched_through);
  // An expiry that is under way, or was cut off, hides entries before it has blanked them.
  std::vector<int64_t> expired;
  for (Rows rows = writer.database().query("SELECT seq FROM log WHERE seq <= ? AND customer = ?",
                                           expired_through(writer.database()), Blob{key});
       rows.next();)
    expired.push_back(rows.integer(0));
  writer.transact([&](LogTransaction& transaction) {
    for (const int64_t sequence : expired) blank_entries(transaction.database, sequence, sequence);
    transaction.database.run("DELETE FROM last_scores WHERE customer = ?", Blob{key});
  });
  const auto is_theirs = [&](int64_t /*expires*/, std::optional<int64_t> owner) {
    return owner == unpack(key);
  };
  const auto counts_and_is_theirs = [&](int64_t expires, std::optional<int64_t> owner) {
    erasure.events_without_customer += owner ? 0 : 1;
    return is_theirs(expires, owner);
  };
  erasure.events = remove_events(writer, kEvents, counts_and_is_theirs, [] { return true; });
  remove_events(writer, kEventIds, is_theirs, [] { return true; });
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
  writer.flush_old_pages();
  return records;
}

void expire_events(const StateFolder& folder, int64_t now, FunctionRef<bool()> may_go_on) {
  Writer writer(folder);
  writer.database().watch_write_ahead_log(nullptr);  // The journal makes the checkpoints.
  const auto has_expired = [&](int64_t expires, std::optional<int64_t> /*customer*/) {
    return expires <= now / 1'000'000;
  };
  remove_events(writer, kEvents, has_expired, may_go_on);
  remove_events(writer, kEventIds, has_expired, may_go_on);
}

void publish_folder(const std::string& draft, const std::string& destination) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(draft)) {
    const net::Descriptor file(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    if (!file || fsync(file.number()) != 0) fail_from_errno("sync", entry.path().string());
  }
  sync_folder(draft);
  if (rename(draft.c_str(), destination.c_str()) != 0) fail_from_errno("make", destination);
  sync_folder(std::filesystem::absolute(destination).parent_path());
}

void copy_state(const StateFolder& folder, const std::string& destination) {
  namespace fs = std::filesystem;
  const fs::path target = (fs::absolute(destination) / "").lexically_normal().parent_path();
  if (fs::exists(target) && !(fs::is_directory(target) && fs::is_empty(target)))
    fail(ErrorCode::InvalidArgument, "{} is not empty: name a new folder", destination);
  fs::create_directories(target.parent_path());
  std::string draft = target.string() + ".partial-XXXXXX";
  if (mkdtemp(draft.data()) == nullptr) fail_from_errno("make", destination);
  try {
    const std::string file = database_path(draft);
    mknod(file.c_str(), S_IFREG | 0600, 0);
    folder.connect()->run("VACUUM INTO ?", file);
    Database(file, false, {}).run_script("PRAGMA journal_mode = WAL");
    // After the database, so that every version that it names is there.
    const fs::path versions = fs::path(folder.path()) / "versions";
    std::error_code absent;
    for (const auto& version : fs::directory_iterator(versions, absent)) {
      if (!from_hex(version.path().filename().string())) continue;
      fs::create_directories(fs::path(draft) / "versions");
      fs::copy(version, fs::path(draft) / "versions" / version.path().filename(),
               fs::copy_options::recursive);
    }
    publish_folder(draft, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    throw;
  }
}

}  // namespace tael::decision
