#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include <fmt/core.h>

#include "decision/log/entry.h"
#include "decision/log/list_revisions.h"
#include "decision/log/verification.h"

namespace tael::decision {

// Follows one log's chain of hashes, wherever the log is kept, and collects what its notes say.
class ChainCheck {
 public:
  // The log goes on after this entry, whose hash is in hex. `wanted_head` is as verify_chain() has
  // it.
  ChainCheck(int64_t start, std::string start_hash, std::string wanted_head);

  // Takes each entry, in order.
  void add(const Entry& entry);
  // For an erasure or an expiry that is on record elsewhere than in the chain.
  void excuse_blank(int64_t sequence) { unexplained_.erase(sequence); }
  void excuse_start() { is_start_explained_ = true; }
  void finish();

  // Checks the edits of a decision's lists against their own digest, and the last note of them.
  void check_lists(const std::string& decision, FindSetting find);

  template <class... Args>
  void report(fmt::format_string<Args...> format, Args&&... args) {
    if (result.problems.size() < kMostProblems)
      result.problems.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  int64_t last() const { return sequence_; }

  Verification result;
  std::map<std::string, std::string> versions;  // The digests of the copies that are kept.
  std::map<std::string, ListNote> list_notes;   // The last of each decision.

 private:
  static constexpr size_t kMostProblems = 20;

  void read_note(const Entry& entry);

  const std::string start_hash_;
  const std::string wanted_head_;
  JsonDocument document_;
  int64_t sequence_;
  std::string hash_;
  bool is_start_explained_ = false;
  bool has_seen_head_;
  std::set<int64_t> unexplained_;
};

}  // namespace tael::decision
