#include "decision/log/repair.h"

#include <filesystem>

#include <sys/stat.h>

#include "base/error.h"
#include "base/status.h"
#include "decision/log/posting.h"
#include "decision/log/reader.h"
#include "decision/log/series.h"
#include "decision/log/verification.h"

namespace tael::decision {
namespace {

// Keys are digests, so their first two bytes divide a table into ranges of about equal size.
constexpr int kKeyPrefixes = 1 << 16;
constexpr int kNarrowestRange = 16;

// Copies the rows whose keys begin with `first` up to `end`, and goes round what is damaged. False
// if there was any such.
bool salvage(Database& draft, const char* copy, int first = 0, int end = kKeyPrefixes) {
  const auto key_at = [](int prefix) {
    return prefix == kKeyPrefixes
               ? std::string(32, '\xff')
               : std::string{static_cast<char>(prefix >> 8), static_cast<char>(prefix)};
  };
  try {
    draft.run(copy, Blob{key_at(first)}, Blob{key_at(end)});
    return true;
  } catch (const DamageError&) {
    if (end - first <= kNarrowestRange) return false;
  }
  salvage(draft, copy, first, (first + end) / 2);
  salvage(draft, copy, (first + end) / 2, end);
  return false;
}

bool succeeds_despite_damage(FunctionRef<bool()> work) {
  try {
    return work();
  } catch (const DamageError&) {
    return false;
  }
}

// A timeline is of no use in part, so it takes all of them or none. False if they are damaged.
bool copy_timelines(Database& draft) {
  if (!draft.integer("SELECT 1 FROM old.sqlite_master WHERE name = 'pages'")) return true;
  const bool is_whole = succeeds_despite_damage([&] {
    draft.run_script(
        "INSERT INTO main.pages SELECT key, number, latest, expires, body FROM old.pages; "
        "INSERT INTO main.sightings SELECT * FROM old.sightings; "
        "INSERT INTO main.last_seen SELECT * FROM old.last_seen");
    return true;
  });
  if (!is_whole) draft.run_script("DELETE FROM main.pages; DELETE FROM main.sightings");
  return is_whole;
}

void file_whole_log(Database& draft) {
  constexpr int64_t kEntriesInStep = 4096;
  const int64_t last = last_sequence(draft);
  draft.run_script("BEGIN");
  for (int64_t after = expired_through(draft); after < last; after += kEntriesInStep) {
    std::vector<Posting> postings;
    read_postings_after(draft, after, postings, after + kEntriesInStep);
    std::stable_sort(postings.begin(), postings.end());
    for (const Posting& posting : postings) file_posting(draft, posting);
  }
  for (EntryCursor cursor(draft); const Entry* entry = cursor.peek(); cursor.advance()) {
    if (entry->kind == EntryKind::Event) file_event_id(draft, *entry);
  }
  write_setting(draft, "filed_through", std::to_string(last));
  draft.run_script("COMMIT");
}

Repair fill_draft(Database& draft, const StateFolder& folder) {
  draft.ask_for_checksums();
  draft.run_script("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF");
  create_tables(draft);
  draft.run("ATTACH ? AS old", database_path(folder.path()));
  const int64_t format = *draft.integer("PRAGMA old.user_version");
  draft.run_script(fmt::format("PRAGMA main.user_version = {}", format).c_str());
  try {
    draft.run_script(
        "INSERT INTO main.settings SELECT * FROM old.settings; "
        "INSERT INTO main.log SELECT * FROM old.log");
    if (format > 1) draft.run_script("INSERT INTO main.unshared SELECT * FROM old.unshared");
  } catch (const DamageError&) {
    fail(ErrorCode::Unavailable,
         "{}: a page of the log or of its settings is damaged, and only a backup can mend that",
         folder.path());
  }
  succeeds_despite_damage(
      [&] { return draft.run("INSERT OR IGNORE INTO main.series SELECT * FROM old.series") > 0; });
  salvage(draft,
          "INSERT OR IGNORE INTO main.event_ids SELECT * FROM old.event_ids "
          "WHERE key >= ? AND key < ?");
  const bool is_whole =
      salvage(draft,
              "INSERT OR IGNORE INTO main.events SELECT * FROM old.events "
              "WHERE key >= ? AND key < ?") &&
      succeeds_despite_damage([&] {  // A page with no checksum may read well, and lack rows.
        Rows check = draft.query("PRAGMA old.integrity_check(events)");
        return check.next() && check.bytes(0) == "ok";
      });
  const bool has_pages = copy_timelines(draft);
  draft.run_script("DETACH old");
  file_whole_log(draft);
  distrust_series(draft, !is_whole || !has_pages);
  return {.lost_events = !is_whole || !has_pages};
}

}  // namespace

Repair repair_indexes(const StateFolder& folder) {
  const StateFolder::DecidingLock lock = folder.lock_for_deciding();
  if (const Verification chain = verify_chain(folder); !chain.problems.empty()) {
    fail(ErrorCode::Unavailable, "{}: {}, and only a backup can mend that", folder.path(),
         chain.problems[0]);
  }
  Repair repair;
  {
    const ExclusiveTurn turn(folder);
    Database damaged(database_path(folder.path()), folder.disk(), Database::OnDamage::Count);
    const std::string path = folder.path() + "/repair.db";
    const std::unique_ptr<const char, int (*)(const char*)> remover(path.c_str(), unlink);
    unlink(path.c_str());
    mknod(path.c_str(), S_IFREG | 0600, 0);
    // With a layer of its own, as the folder's must give no checksums to pages without the room.
    Database draft(path, std::make_shared<Disk>(folder.path(), "", nullptr));
    repair = fill_draft(draft, folder);
    if (!damaged.empty_write_ahead_log())
      fail(ErrorCode::Unavailable, "another process is reading {}: try again", folder.path());
    folder.disk()->set_writes_checksums(true);
    damaged.overwrite_with(draft);
    damaged.empty_write_ahead_log();
  }
  folder.upgrade();
  return repair;
}

}  // namespace tael::decision
