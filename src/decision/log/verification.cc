#include "decision/log/verification.h"

#include <map>

#include "base/error.h"
#include "base/status.h"
#include "decision/features/value_text.h"
#include "decision/features/wall_clock.h"
#include "decision/log/chain_check.h"
#include "decision/log/reader.h"
#include "decision/log/stored_timelines.h"
#include "decision/log/version_copies.h"

namespace tael::decision {
namespace {

// It begins one snapshot, or an erasure that ran meanwhile would show without its note.
ChainCheck begin_chain(Database& database, const std::string& head) {
  database.run("BEGIN");
  try {
    return {expired_through(database), read_setting(database, "expired_hash").value_or(""), head};
  } catch (const DamageError&) {
    return {0, "", head};  // Reading the entries meets the same page, and reports it.
  }
}

class Verifier {
 public:
  Verifier(const StateFolder& folder, const std::string& head)
      : folder_(folder),
        database_(std::make_unique<Database>(database_path(folder.path()), folder.disk(),
                                             Database::OnDamage::Count)),
        chain_(begin_chain(*database_, head)) {}

  Verification run(bool checks_all) && {
    step([&] { check_chain(); });
    chain_.result.has_sound_chain = chain_.result.problems.empty();
    if (checks_all) {
      step([&] { check_versions(); });
      step([&] { check_lists(); });
      step([&] { check_pages(); });
      if (database_->damaged_reads() > 0)
        chain_.report("a page of state.db has the wrong checksum");
      if (chain_.result.problems.empty()) step([&] { check_indexes(); });
    }
    database_->roll_back();
    return std::move(chain_.result);
  }

 private:
  void step(FunctionRef<void()> check) {
    try {
      check();
    } catch (const DamageError&) {
      chain_.report("a page of state.db cannot be read");
    }
  }

  void check_chain() {
    for (EntryCursor cursor(*database_); const Entry* entry = cursor.peek(); cursor.advance())
      chain_.add(*entry);
    chain_.finish();
  }

  // A decision whose notes have all expired has only its setting.
  void check_lists() {
    std::map<std::string, std::string> decisions =
        read_settings_below(*database_, list_note_setting(""));
    for (const auto& [decision, note] : chain_.list_notes) decisions.try_emplace(decision);
    const auto find = [&](std::string_view name) { return read_setting(*database_, name); };
    for (const auto& [decision, note] : decisions) chain_.check_lists(decision, find);
  }

  void check_versions() {
    FolderDigester digester;
    for (const auto& [version, files] : chain_.versions) {
      const std::string copy = folder_.version_path(version);
      if (digester.digest(copy) != files) chain_.report("{} was altered or removed", copy);
    }
  }

  // SQLite's check reads every page that is in use, and so has its checksum checked too.
  void check_pages() {
    for (Rows rows = database_->query("PRAGMA integrity_check(1)"); rows.next();) {
      const std::string_view found = rows.bytes(0);
      if (found != "ok")
        chain_.report("state.db is damaged: {}", found.substr(found.rfind('\n') + 1));
    }
  }

  // The entries after `filed_through` are read from the log itself, whenever a process starts.
  void check_indexes() {
    constexpr int64_t kEntriesInStep = 4096;
    Database& database = *database_;
    expired_through_ = std::max(read_number_setting(database, "swept_through").value_or(0),
                                wall_time() / 1'000'000);
    const int64_t filed = filed_through(database);
    if (filed > chain_.last())
      chain_.report("the indexes claim entry {}, and the log ends before it", filed);
    for (int64_t after = chain_.result.expired; after < filed; after += kEntriesInStep) {
      std::vector<Posting> postings;
      read_postings_after(database, after, postings, std::min(after + kEntriesInStep, filed));
      for (const Posting& posting : postings) check_filed(posting);
    }
    for (EntryCursor cursor(database); const Entry* entry = cursor.peek(); cursor.advance()) {
      const auto id = entry->kind == EntryKind::Event ? event_id_in(*entry) : std::nullopt;
      if (id && id->expires > expired_through_ &&
          !database.integer("SELECT 1 FROM event_ids WHERE key = ?", Blob{id->key}))
        chain_.report("the index of events' ids lacks entry {}", entry->sequence);
    }
  }

  void check_filed(const Posting& posting) {
    const Blob key{posting.key};
    switch (posting.index) {
      case Posting::Index::Ids:
        if (!database_->integer("SELECT 1 FROM ids WHERE id_key = ? AND seq = ?", posting.id,
                                posting.sequence))
          chain_.report("the index of ids lacks entry {}", posting.sequence);
        break;
      case Posting::Index::Events:
        if (posting.expires > expired_through_ &&
            !database_->integer("SELECT 1 FROM events WHERE key = ? AND time = ? AND id = ?", key,
                                posting.time, posting.id) &&
            !is_folded(posting))
          chain_.report("a window lacks the event of entry {}", posting.sequence);
        break;
      case Posting::Index::LastScores:
        if (database_->integer("SELECT seq FROM last_scores WHERE customer = ? AND scope = ?", key,
                               posting.value) < posting.sequence)
          chain_.report("the index of last scores lacks entry {}", posting.sequence);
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

  const StateFolder& folder_;
  std::unique_ptr<Database> database_;
  ChainCheck chain_;
  int64_t expired_through_ = 0;
};

}  // namespace

Verification verify_chain(const StateFolder& folder, const std::string& head) {
  return Verifier(folder, head).run(false);
}

Verification verify_log(const StateFolder& folder, const std::string& head) {
  return Verifier(folder, head).run(true);
}

}  // namespace tael::decision
