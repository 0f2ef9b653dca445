#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "decision/engine/stores.h"
#include "decision/log/list_revisions.h"
#include "decision/log/reader.h"
#include "decision/state/fleet_store.h"

namespace tael::decision {

// The edits of one decision's lists, as this process has them: in memory, in its state folder and,
// with a shared store, in step with the other replicas. An edit is on this replica's disk before
// any decision sees it. Each replica numbers its revisions as they reach it, and all come to the
// same lists, since the order of edits is in their stamps. Safe to share among threads.
class LiveLists {
 public:
  // Reads the edits that the stores have. `stores` must outlive it.
  LiveLists(std::string decision, Stores& stores);

  const ListEdits& edits() const { return edits_; }
  ListMoment now() const { return {edits_.revision(), wall_time()}; }

  // Gives the edit its id and its stamp, and returns once it is durable and in force here.
  void apply(ListEdit edit);
  // Takes the edits that other replicas have made, and gives the shared store any that it has lost.
  void follow();

 private:
  void read_own(FunctionRef<void(const std::vector<ListEdit>&)> visit);
  void remember(const std::vector<ListEdit>& edits);
  void keep(const std::vector<ListEdit>& edits);
  void share(const ListEdit& edit);
  void catch_up();

  const std::string decision_;
  Stores& stores_;
  std::optional<FleetStore> fleet_;
  ListEdits edits_;

  std::mutex mutex_;
  ListNote note_;
  std::set<std::string> known_;  // Edits' ids.
  int64_t latest_stamp_ = 0;
  // How far the shared store's edits have been read, and which of ours were not among those.
  int64_t shared_count_ = 0;
  std::string last_shared_;
  std::set<std::string> unshared_;
};

// The lists as the records saw them, for a replay. One thread at a time.
class RecordedLists {
 public:
  // `json` is the record's own. Throws InvalidModel if its source lacks the edits.
  ListsAsOf as_seen_by(const LogRecord& record, const JsonValue& json);

 private:
  std::map<std::pair<std::string, std::string>, ListEdits> edits_;  // By source and decision.
};

}  // namespace tael::decision
