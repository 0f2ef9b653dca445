#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "decision/rules/value.h"
#include "json/document.h"
#include "json/writer.h"

// A block list changes far more often than a policy does, and a roll-back of the policy must not
// undo those changes. So a list has two parts: the file in the version's folder, and the edits that
// were sent since, which belong to the decision and hold for all its versions. Where an edit speaks
// of an entry, it outweighs the file. Edits are numbered in revisions and never forgotten, so a
// record need only name a revision and a time for a replay to see each list as it was.

namespace tael::decision {

// One request to change a list.
struct ListEdit {
  static constexpr int64_t kForever = INT64_MAX;

  std::string id;  // Random. Replicas tell edits apart by it.
  // Of two edits of one entry, the one with the later stamp holds, in whichever order they come.
  int64_t stamp = 0;
  std::string list;
  std::string by;
  std::vector<std::string> add;
  std::vector<std::string> remove;
  int64_t expires = kForever;  // From then on it is as if the edit had not been made.

  static ListEdit read(const JsonValue& json);
  void write(JsonWriter& json) const;
};

// Which edits a decision sees: those up to a revision that have not expired at a time.
struct ListMoment {
  int64_t revision = 0;  // Zero is before any edit.
  int64_t time = 0;
};

// All the edits of one decision's lists. Any thread may read while one adds.
class ListEdits {
 public:
  // What the edit that holds says of an entry.
  struct Mark {
    std::pair<int64_t, uint64_t> order;  // The edit's stamp, and a hash of its id for a tie.
    int64_t revision = 0;
    int64_t expires = 0;
    bool is_added = false;
  };

  int64_t revision() const { return revision_; }
  // Readers see all of these edits or none.
  void add_revision(const std::vector<ListEdit>& edits);

  // Whether the edits put a string or a number in the list. Empty if they do not speak of it.
  std::optional<bool> find(std::string_view list, const Value& entry, ListMoment moment) const;
  // Visits the entries after `after` that the edits speak of, in order, until `visit` returns
  // false.
  void for_each(std::string_view list, std::string_view after, ListMoment moment,
                FunctionRef<bool(const std::string& entry, const Mark& mark)> visit) const;

 private:
  using Marks = std::vector<Mark>;  // Ascending by order.
  // Trees, as a hash table's growth would stop every reader for as long as it takes.
  struct Entries {
    std::map<std::string, Marks, std::less<>> texts;
    std::map<double, Marks> numbers;
  };

  void add_mark(const std::string& list, const std::string& entry, const Mark& mark);

  mutable std::shared_mutex mutex_;
  std::map<std::string, Entries, std::less<>> lists_;
  std::atomic<int64_t> revision_ = 0;
};

// While one lives, the expressions that this thread evaluates see the lists as edited at a moment.
// With none, they see the folder's files alone.
class ListsAsOf {
 public:
  ListsAsOf(const ListEdits& edits, ListMoment moment);
  ~ListsAsOf();
  ListsAsOf(const ListsAsOf&) = delete;
  ListsAsOf& operator=(const ListsAsOf&) = delete;

  // As ListEdits::find, for this thread's innermost one.
  static std::optional<bool> find(std::string_view list, const Value& entry);

 private:
  const ListEdits& edits_;
  const ListMoment moment_;
  const ListsAsOf* outer_;
};

}  // namespace tael::decision
