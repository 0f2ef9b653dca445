// The half of Scheduler that gives tickets out. admission.cc has the half that takes them in.

#include <algorithm>
#include <utility>

#include "serving/scheduler/scheduler.h"

namespace tael::serving {
namespace {

using namespace std::chrono_literals;
using Merging = BatchPolicy::Merging;
using Step = FairQueue::Step;

constexpr int kMostSkipped = 256;      // Tickets of other shapes that one batch looks past.
constexpr uint64_t kProbeEvery = 256;  // Batches between tries of what seems second best.
constexpr uint64_t kHalveEvery = 32;
constexpr Duration kWakeUpSlack = 500us;

Status expired(const char* message) { return {Status::Unavailable, message, 1ms}; }

}  // namespace

void Scheduler::Draft::add(const Ticket& ticket) {
  rows += ticket.rows;
  real_work += ticket.work();
  length = std::max(length, ticket.length);
  oldest = std::min(oldest, ticket.arrival);
  deadline = std::min(deadline, ticket.terms.deadline);
  expiry = std::min(expiry, ticket.expiry());
}

void Scheduler::next(int worker_index, TimePoint now, Batch& batch) {
  Worker& worker = workers_[worker_index];
  if (std::exchange(worker.busy, false)) {
    --busy_workers_;
    overrun_ += (std::min(now - worker.busy_until, worker.estimate) - overrun_) / 32;
  }
  batch.tickets.clear();
  batch.dropped.clear();
  drop_expired(now, batch);

  Draft draft = draft_batch(worker.tier, now, batch);
  const Ticket* expiring = queue_.next_to_expire();
  batch.wake_at = expiring != nullptr ? expiring->expiry() : kNever;
  if (batch.tickets.empty()) return;

  const bool overdue = now - draft.oldest >= policy_.max_delay && policy_.max_delay > 0ns;
  if (draft.preferred > 0 && !overdue) {
    batch.tickets.resize(draft.preferred);
    draft = {};
    for (const Ticket* ticket : batch.tickets) draft.add(*ticket);
  } else if (const TimePoint leave = departure(draft, batch.tickets.size()); leave > now) {
    batch.tickets.clear();
    batch.wake_at = std::min(batch.wake_at, leave);
    return;
  }

  for (Ticket* ticket : batch.tickets) {
    if (worker.tier == kAnyTier)
      queue_.take(*ticket);
    else
      queue_.remove(*ticket);  // A reserved worker is on top of the tier's share.
  }
  batch.work = work_of(draft);
  batch.device = costs_.choose_device(batch.work, probing());
  ++batches_;
  ++busy_workers_;
  worker.busy = true;
  worker.estimate = costs_.on(batch.device).estimate(batch.work);
  worker.busy_until = now + worker.estimate;
}

void Scheduler::drop_expired(TimePoint now, Batch& batch) {
  while (Ticket* ticket = queue_.next_to_expire()) {
    if (ticket->expiry() > now) return;
    queue_.remove(*ticket);
    if (ticket->terms.deadline > now && policy_.queue(ticket->level).delay_on_timeout) {
      ticket->delayed = true;
      ticket->timeout_at = kNever;
      queue_.push(*ticket);
    } else {
      ticket->status = expired("Request timeout expired while it waited in the queue");
      batch.dropped.push_back(ticket);
    }
  }
}

// The ticket whose turn it is always goes, so none starves. Those that fit beside it join it.
Scheduler::Draft Scheduler::draft_batch(int tier, TimePoint now, Batch& batch) {
  Draft draft;
  const size_t already_dropped = batch.dropped.size();
  int64_t limit = 0;
  int skipped = 0;
  queue_.walk(tier, [&](Ticket& ticket) {
    if (is_hopeless(ticket, now)) {
      batch.dropped.push_back(&ticket);
      return Step::Skip;
    }
    Draft grown = draft;
    grown.add(ticket);
    if (batch.tickets.empty()) {
      limit = work_limit(ticket);
    } else if (!can_share_batch(*batch.tickets.front(), ticket)) {
      return ++skipped < kMostSkipped ? Step::Skip : Step::Stop;
    } else if (grown.rows > policy_.max_rows || work_of(grown) > limit ||
               grown.padded_work() > policy_.max_work ||
               (grown.deadline != kNever &&
                now + costs_.estimate(work_of(grown)) > grown.deadline)) {
      draft.full = true;
      return Step::Stop;
    }
    draft = grown;
    batch.tickets.push_back(&ticket);
    if (std::ranges::binary_search(policy_.preferred_rows, draft.rows))
      draft.preferred = batch.tickets.size();
    draft.full = policy_.merging == Merging::Never || draft.rows >= policy_.max_rows ||
                 work_of(draft) >= limit || draft.padded_work() >= policy_.max_work;
    return draft.full ? Step::Stop : Step::Take;
  });
  for (size_t i = already_dropped; i < batch.dropped.size(); ++i) queue_.remove(*batch.dropped[i]);
  return draft;
}

bool Scheduler::is_hopeless(Ticket& ticket, TimePoint now) const {
  if (ticket.cancelled.load(std::memory_order_relaxed)) {
    ticket.status = {Status::Cancelled, "the caller cancelled the request"};
    return true;
  }
  if (ticket.terms.deadline == kNever) return false;
  // With no rival for the worker, a try costs nothing and keeps the estimate honest.
  if (queue_.size() == 1 || now + costs_.estimate(ticket.work()) <= ticket.terms.deadline)
    return false;
  ticket.status = expired("Request timeout expired: too little time was left to run it");
  return true;
}

bool Scheduler::can_share_batch(const Ticket& a, const Ticket& b) const {
  if (policy_.packs) return true;
  if (policy_.pads) return buckets_.bucket_of(a.length) == buckets_.bucket_of(b.length);
  return std::ranges::equal(a.extents, b.extents);
}

int64_t Scheduler::work_of(const Draft& draft) const {
  return policy_.packs ? draft.real_work : draft.padded_work();
}

int64_t Scheduler::work_limit(const Ticket& first) const {
  if (policy_.merging != Merging::Adaptive) return INT64_MAX;
  const int64_t work = costs_.worthwhile_work(first.work(), last_arrival_ < tiers_compete_until_);
  if (probing()) return 2 * work;
  // Or a smaller size whose cost was once measured too high would never run again.
  return batches_ % kHalveEvery == kHalveEvery / 2 ? work / 2 : work;
}

TimePoint Scheduler::departure(const Draft& draft, size_t tickets) const {
  if (draft.full || hurried_) return draft.oldest;
  const bool fixed = policy_.merging == Merging::Fixed;
  const TimePoint wanted =
      fixed ? draft.oldest + policy_.max_delay : adaptive_departure(draft, tickets);
  // A fixed window lets Triton's timeouts expire, as it does there. No window lets a deadline pass.
  const TimePoint limit = fixed ? draft.deadline : draft.expiry;
  if (limit == kNever) return wanted;
  return std::min(wanted, limit - 2 * costs_.estimate(work_of(draft)) - kWakeUpSlack);
}

// Leaving now makes the next request wait for this batch and then run alone. Waiting for it delays
// all n + 1 by the gap and by the cost of its rows. The sum of their latencies is lower with the
// wait if (n + 1) * (gap + added cost) < the cost of one alone.
TimePoint Scheduler::adaptive_departure(const Draft& draft, size_t tickets) const {
  const bool another_is_free = busy_workers_ + 1 < workers_.size();
  const int64_t one = std::max<int64_t>(work_of(draft) / tickets, 1);
  const Duration alone = costs_.estimate(one);
  const Duration added = costs_.hope(work_of(draft) + one) - costs_.hope(work_of(draft));
  const Duration loss = (arrival_gap_ + std::max(added, 0ns)) * static_cast<int64_t>(tickets + 1);
  if (another_is_free || loss >= alone) return draft.oldest;
  return std::min(last_arrival_ + 2 * arrival_gap_, draft.oldest + alone);
}

bool Scheduler::probing() const { return batches_ % kProbeEvery == kProbeEvery - 1; }

}  // namespace tael::serving
