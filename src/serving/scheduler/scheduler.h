#pragma once

#include <cstdint>
#include <vector>

#include "serving/scheduler/costs.h"
#include "serving/scheduler/fair_queue.h"
#include "serving/scheduler/length_buckets.h"
#include "serving/scheduler/policy.h"

// Each request that waits for a model is a Ticket. The scheduler answers two questions about them.
// When one arrives, it predicts how long the wait would be, and refuses at once what would miss its
// deadline. When a worker is free, it chooses the next batch: a FairQueue says whose turn it is,
// and the costs that were measured say how large a batch pays and whether to wait for more. It only
// decides and never acts, so tests/serving can drive it with simulated traffic and a simulated
// clock.

namespace tael::serving {

// What a worker is to do next.
struct Batch {
  std::vector<Ticket*> tickets;  // To run as one call. If empty, ask again by `wake_at`.
  std::vector<Ticket*> dropped;  // To answer with their status, unrun.
  int64_t work = 0;              // Padding included, where it is computed.
  int device = 0;
  TimePoint wake_at = kNever;
};

// Decides what runs when, for one model. It has no thread, lock or clock: its owner makes one call
// at a time and says what time it is. Each ticket that it queues comes back in exactly one Batch.
class Scheduler {
 public:
  enum class Admission {
    Queued,
    RunHere,  // The caller runs it now, on device 0, and then calls observe().
    Refused,  // Its status says why.
  };

  // `worker_tiers` has the tier that each worker is reserved for, or kAnyTier. With several
  // `devices`, each worker can use any of them.
  Scheduler(BatchPolicy policy, const Tenancy& tenancy, const std::vector<int>& worker_tiers,
            int devices = 1);

  // With `may_run_here`, cheap work is left to the caller as long as nothing else is waiting.
  Admission admit(Ticket& ticket, TimePoint now, bool may_run_here);

  // For a worker that is free. It counts as busy with the batch until it asks again.
  void next(int worker, TimePoint now, Batch& batch);

  void observe(int device, int64_t work, Duration cost) { costs_.on(device).observe(work, cost); }

  // From now on, no batch waits to grow.
  void hurry() { hurried_ = true; }

  int64_t queued() const { return queue_.size(); }

 private:
  struct Worker {
    int tier = kAnyTier;
    bool busy = false;
    TimePoint busy_until;
    Duration estimate{};  // Of its batch.
  };

  // The batch that could leave now.
  struct Draft {
    int64_t rows = 0;
    int64_t length = 0;
    int64_t real_work = 0;
    bool full = false;
    size_t preferred = 0;  // How many of its tickets make the largest preferred size.
    TimePoint oldest = kNever;
    TimePoint deadline = kNever;
    TimePoint expiry = kNever;

    int64_t padded_work() const { return std::max<int64_t>(rows * length, 1); }
    void add(const Ticket& ticket);
  };

  void stamp(Ticket& ticket, TimePoint now);
  Status check_room(const Ticket& ticket, TimePoint now) const;
  Status check_time(const Ticket& ticket, TimePoint now) const;
  int64_t expected_batch(const Ticket& ticket) const;
  Duration expected_wait(const Ticket& ticket, TimePoint now) const;
  bool is_cheap(const Ticket& ticket) const;

  void drop_expired(TimePoint now, Batch& batch);
  Draft draft_batch(int tier, TimePoint now, Batch& batch);
  bool is_hopeless(Ticket& ticket, TimePoint now) const;
  bool can_share_batch(const Ticket& a, const Ticket& b) const;
  int64_t work_of(const Draft& draft) const;
  int64_t work_limit(const Ticket& first) const;
  TimePoint departure(const Draft& draft, size_t tickets) const;
  TimePoint adaptive_departure(const Draft& draft, size_t tickets) const;
  bool probing() const;

  BatchPolicy policy_;
  const Tenancy& tenancy_;
  FairQueue queue_;
  Costs costs_;
  LengthBuckets buckets_;
  std::vector<Worker> workers_;
  int busy_workers_ = 0;
  uint64_t arrivals_ = 0;
  uint64_t batches_ = 0;
  TimePoint last_arrival_;
  Duration arrival_gap_ = std::chrono::seconds(1);  // A moving average.
  int last_tier_ = kAnyTier;
  TimePoint tiers_compete_until_;
  // How much longer than its estimate a batch holds a worker, as a moving average: it hands out the
  // replies, and other threads take its core.
  Duration overrun_{};
  bool hurried_ = false;
};

}  // namespace tael::serving
