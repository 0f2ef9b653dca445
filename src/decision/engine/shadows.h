#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "decision/engine/deployment.h"
#include "decision/rules/list_edits.h"
#include "decision/sources/inquiry.h"
#include "decision/state/decision_log.h"
#include "decision/state/redis_lookups.h"

namespace tael::decision {

// Runs shadow versions after the answer has gone, on a thread of low priority, and records what
// they would have said. They read windows and write none. What it has no time for is dropped.
class Shadows {
 public:
  // A decided request, and what its windows held.
  struct Case {
    std::shared_ptr<const Deployment> deployment;
    const Version* answered_by = nullptr;
    RequestBody body;
    std::string tenant;
    int64_t time = 0;
    std::string event_key;
    struct Settled {
      Value value;
      std::optional<std::string> text;  // In its place, if it is a string.
      Origin origin;
    };
    std::vector<Settled> windows;
    std::map<std::string, std::pair<std::string, Origin>> samples;  // Of subgraphs, by definition.
    ListMoment list_moment;
    std::optional<Inquiry> inquiry;
  };
  struct Counts {
    std::atomic<uint64_t> recorded = 0;
    std::atomic<uint64_t> failed = 0;
    std::atomic<uint64_t> dropped = 0;
  };

  // All must outlive it. `redis` may be null.
  Shadows(Store& store, DecisionLog& log, const Vault& vault, Redis* redis);
  ~Shadows() { finish(); }

  void offer(Case decided);
  // Runs those that wait, and takes no more.
  void finish();

  const Counts& counts() const { return *counts_; }

 private:
  void run_until_finished();
  void run(const Case& decided, const Version& shadow);
  void settle_windows(const Case& decided, const Version& shadow, Operation& operation,
                      Frame& frame);
  void settle_subgraphs(const Case& decided, const Version& shadow, const Operation& operation,
                        Frame& frame);

  Store& store_;
  DecisionLog& log_;
  const Vault& vault_;
  RedisLookups lookups_;  // With a cache of its own, which no answer reads.
  std::shared_ptr<Counts> counts_ = std::make_shared<Counts>();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Case> waiting_;
  size_t waiting_bytes_ = 0;
  bool is_finished_ = false;
  std::thread thread_;
};

}  // namespace tael::decision
