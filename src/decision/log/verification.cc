#include "decision/log/verification.h"

#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/hex.h"
#include "decision/features/value_text.h"
#include "decision/log/reader.h"

namespace tael::decision {
namespace {

constexpr size_t kMostProblems = 20;

class Verifier {
 public:
  Verifier(const StateFolder& folder, const std::string& head)
      : folder_(folder), database_(folder.connect()), wanted_head_(head) {}

  Verification run() && {
    // One snapshot, or an erasure that ran meanwhile would show without its note.
    database_->run("BEGIN");
    EntryCursor cursor(*database_);
    result_.expired = sequence_ = cursor.expired();
    result_.head = start_hash_ = read_setting(*database_, "expired_hash").value_or("");
    hash_ = from_hex(start_hash_).value_or("");
    has_seen_head_ = wanted_head_.empty() || wanted_head_ == start_hash_;
    for (; const Entry* entry = cursor.peek(); cursor.advance()) check(*entry);
    database_->roll_back();

    for (const int64_t sequence : unexplained_)
      report("entry {} is blank, and no erasure in the log names it", sequence);
    if (result_.expired > 0 && !is_start_explained_)
      report("the entries up to {} are gone, and no expiry in the log says so", result_.expired);
    if (!has_seen_head_)
      report("no entry has the hash {}: the log has lost its tail, or was rewritten", wanted_head_);
    return std::move(result_);
  }

 private:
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
    else if (entry.compute_digest().view() != entry.digest)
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
      const std::string copy = folder_.version_path(note.require("version", "a note").text());
      if (digest_of_folder(copy) != note.require("files", "a note").text())
        report("{} was altered or removed", copy);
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
};

}  // namespace

std::string digest_of_folder(const std::string& path) {
  std::set<std::string> lines;
  std::error_code absent;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(path, absent)) {
    if (!entry.is_regular_file()) continue;
    lines.insert(fmt::format("{}  {}\n", to_hex(sha256(map_file(entry.path()).text()).view()),
                             entry.path().lexically_relative(path).string()));
  }
  std::string listing;
  for (const std::string& line : lines) listing += line;
  return to_hex(sha256(listing).view());
}

Verification verify_log(const StateFolder& folder, const std::string& head) {
  return Verifier(folder, head).run();
}

}  // namespace tael::decision
