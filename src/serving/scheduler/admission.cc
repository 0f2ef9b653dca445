// The half of Scheduler that takes tickets in. batching.cc has the half that gives them out.

#include <algorithm>

#include <fmt/core.h>

#include "serving/scheduler/scheduler.h"

namespace tael::serving {
namespace {

using namespace std::chrono_literals;

// Up to here, a caller's other connections lose less than a worker's two wake-ups would cost.
constexpr Duration kCheapRequest = 100us;

Status refusal(std::string message, Duration retry_after) {
  return {Status::Unavailable, std::move(message), std::max<Duration>(retry_after, 1ms)};
}

double milliseconds(Duration duration) { return 1e3 * to_seconds(duration); }

}  // namespace

Scheduler::Scheduler(BatchPolicy policy, const Tenancy& tenancy,
                     const std::vector<int>& worker_tiers, int devices)
    : policy_(std::move(policy)), tenancy_(tenancy), queue_(tenancy), costs_(devices) {
  for (const int tier : worker_tiers) workers_.push_back({.tier = tier});
}

Scheduler::Admission Scheduler::admit(Ticket& ticket, TimePoint now, bool may_run_here) {
  stamp(ticket, now);
  ticket.status = check_room(ticket, now);
  if (ticket.status.ok()) ticket.status = check_time(ticket, now);
  if (!ticket.status.ok()) return Admission::Refused;

  // A pause counts for little, so that the first requests of a burst soon reveal it.
  const Duration gap = std::clamp<Duration>(now - last_arrival_, {}, 4 * arrival_gap_ + 1us);
  arrival_gap_ += (gap - arrival_gap_) / (gap < arrival_gap_ / 16 ? 2 : 8);
  last_arrival_ = now;
  const int tier = tenancy_.tenants[ticket.terms.tenant].tier;
  if (tier != last_tier_ && last_tier_ != kAnyTier) tiers_compete_until_ = now + 1s;
  last_tier_ = tier;
  if (policy_.pads && !policy_.packs) buckets_.observe(ticket.length);

  if (may_run_here && queue_.empty() && is_cheap(ticket)) return Admission::RunHere;
  queue_.push(ticket);
  return Admission::Queued;
}

void Scheduler::stamp(Ticket& ticket, TimePoint now) {
  const Terms& terms = ticket.terms;
  const bool has_level = terms.priority >= 1 && terms.priority <= policy_.levels;
  ticket.level = has_level ? terms.priority : policy_.default_level;
  ticket.arrival = now;
  ticket.serial = arrivals_++;
  ticket.delayed = false;

  const QueuePolicy& queue = policy_.queue(ticket.level);
  const bool shortens = queue.allow_override && terms.timeout < queue.timeout;
  const bool overrides = terms.timeout > 0ns && (shortens || policy_.any_timeout_counts);
  const Duration timeout = overrides ? terms.timeout : queue.timeout;
  ticket.timeout_at = timeout > 0ns ? now + timeout : kNever;
}

Status Scheduler::check_room(const Ticket& ticket, TimePoint now) const {
  const FairQueue::Backlog own = queue_.backlog(ticket.terms.tenant);
  if (own.count == 0) return {};
  const int64_t configured = policy_.queue(ticket.level).max_size;
  const bool full = configured > 0
                        ? queue_.backlog(ticket.terms.tenant, ticket.level).count >= configured
                        : own.count >= policy_.max_queued;
  if (!full && own.bytes + ticket.bytes <= policy_.max_queued_bytes) return {};
  return refusal(
      fmt::format("Exceeds maximum queue size: {} requests of {} bytes in all are waiting",
                  own.count, own.bytes),
      expected_wait(ticket, now));
}

Status Scheduler::check_time(const Ticket& ticket, TimePoint now) const {
  const Tier& tier = tenancy_.tier_of(ticket.terms.tenant);
  if (ticket.expiry() == kNever && (tier.goal == 0ns || queue_.empty())) return {};
  const Duration wait = expected_wait(ticket, now);

  // An idle model gives the benefit of the doubt, or a cost that was measured too high would never
  // be measured again.
  const bool idle = queue_.empty() && busy_workers_ == 0;
  const Duration cost = costs_.estimate(ticket.work());
  // Under overload each ticket is the last that fits, so with no room for error half would be late.
  const TimePoint answer = now + wait + wait / 4 + (idle ? cost / 2 : cost);
  if (answer > ticket.terms.deadline) {
    return refusal(
        fmt::format("Request timeout expired: the answer would take about {:.3g} ms, and the "
                    "deadline is in {:.3g} ms",
                    milliseconds(answer - now), milliseconds(ticket.terms.deadline - now)),
        wait);
  }
  if (now + wait > ticket.timeout_at && !policy_.queue(ticket.level).delay_on_timeout) {
    return refusal(
        fmt::format(
            "Request timeout expired: it would wait about {:.3g} ms, and may wait {:.3g} ms",
            milliseconds(wait), milliseconds(ticket.timeout_at - now)),
        now + wait - ticket.timeout_at);
  }
  // With nothing of its own waiting, a tenant has not had its share, however slow the model is.
  const bool has_backlog = queue_.backlog(ticket.terms.tenant).count > 0;
  const Duration allowed = tier.goal * 3 / 4;  // The rest is room for error.
  if (tier.goal > 0ns && has_backlog && wait + cost > allowed) {
    return refusal(
        fmt::format("the model is overloaded: the answer would take about {:.3g} ms, and "
                    "the goal of the {} tier is {:.4g} ms",
                    milliseconds(wait + cost), tier.name, milliseconds(tier.goal)),
        wait + cost - allowed / 2);  // Not the first free place, which others will race for.
  }
  return {};
}

// The work of a full batch of tickets like this one.
int64_t Scheduler::expected_batch(const Ticket& ticket) const {
  if (policy_.merging == BatchPolicy::Merging::Never) return ticket.work();
  const int64_t most = std::min(policy_.max_rows * ticket.length, policy_.max_work);
  return std::max(std::min(most, work_limit(ticket)), ticket.work());
}

Duration Scheduler::expected_wait(const Ticket& ticket, TimePoint now) const {
  const int tier = tenancy_.tenants[ticket.terms.tenant].tier;
  int workers = 0;
  Duration until_free = Duration::max();
  for (const Worker& worker : workers_) {
    if (worker.tier != kAnyTier && worker.tier != tier) continue;
    ++workers;
    until_free = std::min(until_free, worker.busy ? std::max(worker.busy_until - now, 0ns) : 0ns);
  }
  const int64_t ahead = queue_.work_ahead_of(ticket);
  if (ahead == 0) return until_free;
  // What is left after the full batches rides with the ticket.
  const int64_t batch = expected_batch(ticket);
  const int64_t rounds = ahead / batch / workers;
  return until_free +
         from_seconds(to_seconds(costs_.estimate(batch) + std::max(overrun_, 0ns)) * rounds);
}

bool Scheduler::is_cheap(const Ticket& ticket) const {
  if (policy_.merging == BatchPolicy::Merging::Fixed && policy_.max_delay > 0ns) return false;
  const CostModel& cost = costs_.on(0);
  return !cost.empty() && cost.estimate(ticket.work()) <= kCheapRequest &&
         costs_.choose_device(ticket.work()) == 0;
}

}  // namespace tael::serving
