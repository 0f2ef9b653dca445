#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "serving/scheduler/scheduler.h"

namespace tael::serving {

// Drives a scheduler with made-up time, in place of threads and a model.
class Simulation {
 public:
  struct Job : Ticket {
    TimePoint sent;
    int64_t extent = 1;
    int answers = 0;
    TimePoint answered;

    Duration latency() const { return answered - sent; }
  };
  struct Run {
    TimePoint started;
    int worker = 0;
    Batch batch;
  };
  using Cost = std::function<Duration(int device, int64_t work)>;

  Simulation(const BatchPolicy& policy, Tenancy tenancy, Cost cost,
             std::vector<int> worker_tiers = {kAnyTier}, int devices = 1);

  // Add jobs in the order of their times.
  Job& add(Duration at, Terms terms = {}, int64_t rows = 1, int64_t length = 1);

  // Until every job that can be answered has been.
  void run();

  // Of the tenant's jobs that succeeded.
  Duration latency_quantile(double quantile, int tenant = 0) const;
  Duration mean_latency() const;
  int64_t successes(int tenant = 0, TimePoint by = kNever) const;

  static constexpr TimePoint kStart{std::chrono::hours(1)};
  std::deque<Job> jobs;
  std::vector<Run> runs;
  int64_t most_queued = 0;

 private:
  struct Worker {
    Batch batch;
    TimePoint next = kNever;
  };

  void step(int index, TimePoint now);

  Tenancy tenancy_;
  Scheduler scheduler_;
  Cost cost_;
  std::vector<Worker> workers_;
};

}  // namespace tael::serving
