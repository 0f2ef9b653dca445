#include "decision/log/verification.h"

#include <map>
#include <set>

#include "base/error.h"
#include "base/hex.h"
#include "base/status.h"
#include "decision/features/value_text.h"
#include "decision/features/wall_clock.h"
#include "decision/log/list_revisions.h"
#include "decision/log/reader.h"
#include "decision/log/stored_timelines.h"
#include "decision/log/version_copies.h"

namespace tael::decision {
namespace {

constexpr size_t kMostProblems = 20;

class Verifier {
 public:
  Verifier(const StateFolder& folder, const std::string& head)
      : folder_(folder),
        database_(std::make_unique<Database>(database_path(folder.path()), folder.disk(),
                                             Database::OnDamage::Count)),
        wanted_head_(head) {}

  Verification run(bool checks_all) && {
    // One snapshot, or an erasure that ran meanwhile would show without its note.
    database_->run("BEGIN");
    step([&] { check_chain(); });
    result_.has_sound_chain = result_.problems.empty();
    if (checks_all) {
      step([&] { check_versions(); });
      step([&] { check_lists(); });
      step([&] { check_pages(); });
      if (database_->damaged_reads() > 0) report("a page of state.db has the wrong checksum");
      if (result_.problems.empty()) step([&] { check_indexes(); });
    }
    database_->roll_back();
    return std::move(result_);
  }

 private:
  void step(FunctionRef<void()> check) {
    try {
      check();
    } catch (const DamageError&) {
      report("a page of state.db cannot be read");
    }
  }

  void check_chain() {
    EntryCursor cursor(*database_);
    result_.expired = sequence_ = cursor.expired();
    result_.head = start_hash_ = read_setting(*database_, "expired_hash").value_or("");
    hash_ = from_hex(start_hash_).value_or("");
    has_seen_head_ = wanted_head_.empty() || wanted_head_ == start_hash_;
    for (; const Entry* entry = cursor.peek(); cursor.advance()) check(*entry);

    for (const int64_t sequence : unexplained_)
      report("entry {} is blank, and no erasure in the log names it", sequence);
    if (result_.expired > 0 && !is_start_explained_)
      report("the entries up to {} are gone, and no expiry in the log says so", result_.expired);
    if (!has_seen_head_)
      report("no entry has the hash {}: the log has lost its tail, or was rewritten", wanted_head_);
  }

  void check_versions() {
    FolderDigester digester;
    for (const auto& [version, files] : versions_) {
      const std::string copy = folder_.version_path(version);
      if (digester.digest(copy) != files) report("{} was altered or removed", copy);
    }
  }

  // A decision whose notes have all expired is checked against its setting alone.
  void check_lists() {
    const std::string prefix = list_note_setting("");
    for (Rows rows = database_->query("SELECT name FROM settings WHERE name GLOB ?", prefix + "*");
         rows.next();)
      list_notes_.try_emplace(std::string(rows.bytes(0).substr(prefix.size())));
    const auto find = [&](std::string_view name) { return read_setting(*database_, name); };
    for (const auto& each : list_notes_) {
      const auto& [decision, noted] = each;
      ListNote kept;
      const Status status =
          attempt([&] { kept = read_list_revisions(find, each.first, [](std::string_view) {}); });
      if (!status.ok() || (noted && *noted != kept))
        report("the edits of the lists of '{}' were altered", decision);
    }
  }

  // SQLite's check reads every page that is in use, and so has its checksum checked too.
  void check_pages() {
    for (Rows rows = database_->query("PRAGMA integrity_check(1)"); rows.next();) {
      const std::string_view found = rows.bytes(0);
      if (found != "ok") report("state.db is damaged: {}", found.substr(found.rfind('\n') + 1));
    }
  }

  // The entries after `filed_through` are read from the log itself, whenever a process starts.
  void check_indexes() {
    constexpr int64_t kEntriesInStep = 4096;
    Database& database = *database_;
    swept_through_ = std::max(read_number_setting(database, "swept_through").value_or(0),
                              wall_time() / 1'000'000);
    const int64_t filed = filed_through(database);
    if (filed > sequence_) report("the indexes claim entry {}, and the log ends before it", filed);
    for (int64_t after = result_.expired; after < filed; after += kEntriesInStep) {
      std::vector<Posting> postings;
      read_postings_after(database, after, postings, std::min(after + kEntriesInStep, filed));
      for (const Posting& posting : postings) check_filed(posting);
    }
    for (EntryCursor cursor(database); const Entry* entry = cursor.peek(); cursor.advance()) {
      const auto id = entry->kind == EntryKind::Event ? event_id_in(*entry) : std::nullopt;
      if (id && id->expires > swept_through_ &&
          !database.integer("SELECT 1 FROM event_ids WHERE key = ?", Blob{id->key}))
        report("the index of events' ids lacks entry {}", entry->sequence);
    }
  }

  void check_filed(const Posting& posting) {
    const Blob key{posting.key};
    switch (posting.index) {
      case Posting::Index::Ids:
        if (!database_->integer("SELECT 1 FROM ids WHERE id_key = ? AND seq = ?", posting.id,
                                posting.sequence))
          report("the index of ids lacks entry {}", posting.sequence);
        break;
      case Posting::Index::Events:
        if (posting.expires > swept_through_ &&
            !database_->integer("SELECT 1 FROM events WHERE key = ? AND time = ? AND id = ?", key,
                                posting.time, posting.id) &&
            !is_folded(posting))
          report("a window lacks the event of entry {}", posting.sequence);
        break;
      case Posting::Index::LastScores:
        if (database_->integer("SELECT seq FROM last_scores WHERE customer = ? AND scope = ?", key,
                               posting.value) < posting.sequence)
          report("the index of last scores lacks entry {}", posting.sequence);
        break;
    }
  }

  // Without the key, a timeline that is encrypted is vouched for by its pages' checksums alone.
  bool is_folded(const Posting& posting) {
    if (!has_timelines(*database_)) return false;
    if (read_setting(*database_, "key") != folder_.vault().fingerprint()) {
      return database_
          ->integer("SELECT 1 FROM pages WHERE key = ? AND number = 0", Blob{posting.key})
          .has_value();
    }
    StoredTimelines timelines(*database_, folder_.vault());
    bool is_there = false;
    attempt([&] {
      is_there = timelines.load(posting.key).find({posting.time, posting.id}) != nullptr;
    });
    return is_there;
  }

  template <class... Args>
  void report(fmt::format_string<Args...> format, Args&&... args) {
    if (result_.problems.size() < kMostProblems)
      result_.problems.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  void check(const Entry& entry) {
    if (entry.sequence != sequence_ + 1)
      report("the entries from {} to {} are missing", sequence_ + 1, entry.sequence - 1);
    else if (entry.compute_hash(hash_).view() != entry.hash)
      report("entry {} breaks the chain", entry.sequence);
    if (entry.is_erased)
      unexplained_.insert(entry.sequence);
    else if (!entry.is_intact())
      report("entry {} was altered", entry.sequence);
    else if (entry.kind == EntryKind::Note)
      read_note(entry);

    ++(entry.kind == EntryKind::Decision ? result_.decisions : result_.others);
    result_.erased += entry.kind == EntryKind::Decision && entry.is_erased ? 1 : 0;
    sequence_ = entry.sequence;
    hash_ = entry.hash;
    result_.head = to_hex(hash_);
    has_seen_head_ |= result_.head == wanted_head_;
  }

  void read_note(const Entry& entry) {
    const JsonValue& note = document_.parse(entry.body);
    const std::string_view about = note.require("note", "a note").text();
    if (about == "erasure") {
      for (const JsonValue& erased : note.require("entries", "a note"))
        unexplained_.erase(erased.as_integer("an entry"));
    } else if (about == "version") {
      versions_[std::string(note.require("version", "a note").text())] =
          note.require("files", "a note").text();
    } else if (about == "version_expiry") {
      versions_.erase(std::string(note.require("version", "a note").text()));
    } else if (about == "lists") {
      list_notes_[std::string(note.require("decision", "a note").text())] =
          ListNote::parse(entry.body);
    } else if (about == "expiry") {
      is_start_explained_ |=
          note.require("through", "a note").as_integer("it") == result_.expired &&
          note.require("hash", "a note").text() == start_hash_;
    }
  }

  const StateFolder& folder_;
  std::unique_ptr<Database> database_;
  const std::string& wanted_head_;
  JsonDocument document_;
  Verification result_;

  int64_t sequence_ = 0;
  std::string hash_;
  std::string start_hash_;
  bool is_start_explained_ = false;
  bool has_seen_head_ = false;
  std::set<int64_t> unexplained_;
  std::map<std::string, std::string> versions_;  // The digests of the copies that are kept.
  std::map<std::string, std::optional<ListNote>> list_notes_;  // The last of each decision.
  int64_t swept_through_ = 0;
};

}  // namespace

Verification verify_chain(const StateFolder& folder, const std::string& head) {
  return Verifier(folder, head).run(false);
}

Verification verify_log(const StateFolder& folder, const std::string& head) {
  return Verifier(folder, head).run(true);
}

}  // namespace tael::decision
