#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <vector>

#include "decision/engine/deployer.h"
#include "decision/engine/follow_ups.h"
#include "decision/shipping/shipper.h"
#include "service/decision_stats.h"
#include "service/decision_workers.h"
#include "service/infer_call.h"

namespace tael::service {

// The decisions that a server holds: their tenants' turns, threads, metrics, traces and upkeep.
// Safe to share among threads.
class DecisionService {
 public:
  using Replied = decision::DecisionEngine::Replied;

  // Returns when every folder is in service.
  DecisionService(DecisionOptions options, const BackendFactory& backends, Service& service);
  ~DecisionService();

  // Each calls `replied` once, on any thread, and never throws. The body must last until then.
  void decide(const std::string& name, const Caller& caller, std::string_view body,
              Replied replied);
  void add_event(const std::string& name, const Caller& caller, std::string_view body,
                 Replied replied);

  struct BatchItem {
    std::string id;  // As the request gave it, if it did.
    decision::Reply reply;
  };
  using BatchReplied = std::function<void(const Status& status, std::vector<BatchItem> items)>;
  // Likewise, for {"requests": [...]}. A request fails alone. If the decision has windows they are
  // decided in their order, and otherwise side by side.
  void decide_batch(const std::string& name, const Caller& caller, std::string_view body,
                    BatchReplied replied);
  // Likewise, for requests or events that have been read. They always keep their order where it
  // matters. `batches` is how many the caller submits together, which share the sources.
  void take_each(const std::string& name, bool are_events, const Caller& caller,
                 std::vector<decision::RequestBody> bodies, size_t batches, BatchReplied replied);

  // Records a review or an outcome, as the tenant's unless the message names another.
  void follow_up(const std::string& name, const Caller& caller, decision::FollowUpMessage message,
                 Replied replied);
  // It takes its tenant's turn and quota, and counts in no metric of decisions.
  void dry_run(const std::string& name, const Caller& caller, std::string_view body,
               decision::DryRun options, Replied replied);

  // Runs a change of versions on a thread that no request waits for.
  void administer(std::function<void()> task) { administration_.post(std::move(task)); }
  // Runs a reading of the log on a thread that no decision and no change waits for.
  void query_log(std::function<void()> task) { log_queries_.post(std::move(task)); }
  // Runs a short task that may wait for the disk or a shared store, such as the edit of a list. No
  // change of versions holds it up.
  void run_short_task(std::function<void()> task) { reporting_.post(std::move(task)); }
  // Logs the deployments that have changed since it last did.
  void announce();

  // False while decisions cannot be recorded, or the fleet's versions cannot be loaded.
  bool is_ready();

  decision::DecisionEngine& engine() { return engine_; }
  decision::Deployer& deployer() { return deployer_; }
  void expose(Exposition& out);
  // The URL of the fleet's database to which the log is shipped, or nothing.
  std::string fleet_log_url() const;

 private:
  void stage_candidates();
  // `request` has only its body, and the time from which its deadline counts. One that
  // `must_run_here` does not wait for a worker.
  void submit(const std::string& name, const Caller& caller, decision::Request request,
              bool must_run_here, Replied replied);
  void submit_event(const std::string& name, const Caller& caller, decision::Request request,
                    bool must_run_here, Replied replied);
  struct Batch;
  // On a worker, it calls `read` to fill the batch, and submits its bodies.
  void submit_batch(const std::shared_ptr<Batch>& batch, size_t batches,
                    std::function<void(Batch&)> read);
  void submit_next(const std::shared_ptr<Batch>& batch);
  DecisionWorkers::Task on_worker(const decision::Deployment& deployment,
                                  DecisionWorkers::Task decide);
  bool may_run_here(const decision::Deployment& deployment) const;
  // Adds a reply to the metrics, the tenant's accounts and the trace.
  void account_for(const std::string& name, const Caller& caller, const TraceContext& context,
                   const decision::Reply& reply);
  void follow_folders();
  void watch_clock();
  void tidy_state();

  const DecisionOptions options_;
  Service& service_;
  DecisionStats stats_;
  std::list<decision::Shipper> shippers_;  // Before the engine, so that they ship its last records.
  decision::DecisionEngine engine_;
  decision::Deployer deployer_;
  std::atomic<int64_t> usual_nanoseconds_ = 0;  // That a decision keeps its thread.
  struct FolderWatch {
    std::string version;     // That this server last found in it.
    uint64_t last_seen = 0;  // Fingerprints of a folder, for polling.
    uint64_t last_tried = 0;
  };
  std::map<std::string, FolderWatch> watches_;  // By decision.
  std::map<std::string, std::string>
      names_;  // Of the decisions, by their folders as they were given.

  std::mutex announcements_mutex_;
  std::map<std::string, std::string> announced_;  // By decision.

  // For the thread of upkeep.
  TimePoint tidied_at_ = Clock::now();
  int64_t clock_step_ = 0;  // In seconds.
  bool is_expiry_behind_ = false;

  std::atomic<bool> stopping_ = false;
  DecisionWorkers workers_;
  // A change waits for this replica's own reports, so their thread must be the last to end.
  serving::TaskThread reporting_;
  serving::TaskThread following_;
  serving::TaskThread administration_;
  serving::TaskThread upkeep_;
  serving::TaskThread log_queries_;
};

// Moves the decision folders among these paths, and directly below them, out into the result.
std::vector<std::string> take_decision_folders(std::vector<std::string>& paths);

}  // namespace tael::service
