#include "serving/scheduler/fair_queue.h"

#include <algorithm>
#include <tuple>

namespace tael::serving {
namespace {

// A tenant with this many tickets is sending faster than it is served, and will take all its turns.
constexpr int64_t kLastingBacklog = 4;
constexpr double kMostWorkAhead = 1e15;

}  // namespace

bool FairQueue::ServedFirst::operator()(const Ticket* a, const Ticket* b) const {
  return std::tie(a->level, a->delayed, a->serial) < std::tie(b->level, b->delayed, b->serial);
}

bool FairQueue::ExpiresFirst::operator()(const Ticket* a, const Ticket* b) const {
  return std::pair(a->expiry(), a->serial) < std::pair(b->expiry(), b->serial);
}

FairQueue::FairQueue(const Tenancy& tenancy)
    : tenancy_(tenancy), flows_(tenancy.tenants.size()), active_in_tier_(tenancy.tiers.size()) {}

FairQueue::Backlog FairQueue::backlog(int tenant, uint64_t level) const {
  const auto& levels = flows_[tenant].levels;
  const auto found = levels.find(level);
  return found == levels.end() ? Backlog{} : found->second;
}

double FairQueue::share_of(int tenant) const {
  const int tier = tenancy_.tenants[tenant].tier;
  const int sharing = active_in_tier_[tier] + (flows_[tenant].tickets.empty() ? 1 : 0);
  return tenancy_.tiers[tier].weight / sharing;
}

void FairQueue::count(const Ticket& ticket, int sign) {
  Flow& flow = flows_[ticket.terms.tenant];
  Backlog& level = flow.levels[ticket.level];
  for (Backlog* backlog : {&flow.total, &level}) {
    backlog->count += sign;
    backlog->work += sign * ticket.work();
    backlog->bytes += sign * ticket.bytes;
  }
  if (level.count == 0) flow.levels.erase(ticket.level);
  size_ += sign;
}

void FairQueue::push(Ticket& ticket) {
  const int tenant = ticket.terms.tenant;
  Flow& flow = flows_[tenant];
  if (flow.tickets.empty()) {
    flow.virtual_time = std::max(flow.virtual_time, virtual_now_);  // Idle time earns no credit.
    active_.push_back(tenant);
    ++active_in_tier_[tenancy_.tenants[tenant].tier];
  }
  flow.tickets.insert(&ticket);
  if (ticket.expiry() != kNever) expiring_.insert(&ticket);
  count(ticket, +1);
}

void FairQueue::remove(Ticket& ticket) {
  const int tenant = ticket.terms.tenant;
  Flow& flow = flows_[tenant];
  flow.tickets.erase(&ticket);
  expiring_.erase(&ticket);
  count(ticket, -1);
  if (flow.tickets.empty()) {
    std::erase(active_, tenant);
    --active_in_tier_[tenancy_.tenants[tenant].tier];
  }
}

void FairQueue::take(Ticket& ticket) {
  Flow& flow = flows_[ticket.terms.tenant];
  // Riding in the batch of another tenant is no reason to move the clock past those who wait.
  double earliest = flow.virtual_time;
  for (const int tenant : active_) earliest = std::min(earliest, flows_[tenant].virtual_time);
  virtual_now_ = std::max(virtual_now_, earliest);
  flow.virtual_time += ticket.work() / share_of(ticket.terms.tenant);
  remove(ticket);
}

int64_t FairQueue::work_ahead_of(const Ticket& ticket) const {
  const int tenant = ticket.terms.tenant;
  const Flow& flow = flows_[tenant];
  int64_t ahead = 0;
  for (const auto& [level, backlog] : flow.levels) {
    if (level <= ticket.level) ahead += backlog.work;
  }
  const double start = std::max(flow.virtual_time, virtual_now_) + ahead / share_of(tenant);
  for (const int other : active_) {
    if (other == tenant) continue;
    const double turns = (start - flows_[other].virtual_time) * share_of(other);
    const Backlog& theirs = flows_[other].total;
    const double most = theirs.count >= kLastingBacklog ? kMostWorkAhead : theirs.work;
    ahead += static_cast<int64_t>(std::clamp(turns, 0.0, most));
  }
  return ahead;
}

void FairQueue::walk(int tier, FunctionRef<Step(Ticket&)> visit) {
  cursors_.clear();
  for (const int tenant : active_) {
    if (tier == kAnyTier || tenancy_.tenants[tenant].tier == tier)
      cursors_.push_back({tenant, flows_[tenant].tickets.begin(), flows_[tenant].virtual_time});
  }
  const auto turn = [&](const Cursor& cursor) {
    return std::pair(cursor.virtual_time, tenancy_.tenants[cursor.tenant].tier);
  };
  while (!cursors_.empty()) {
    const auto cursor = std::ranges::min_element(cursors_, {}, turn);
    Ticket& ticket = **cursor->next;
    const Step step = visit(ticket);
    if (step == Step::Stop) return;
    if (step == Step::Take) cursor->virtual_time += ticket.work() / share_of(cursor->tenant);
    if (++cursor->next == flows_[cursor->tenant].tickets.end()) cursors_.erase(cursor);
  }
}

}  // namespace tael::serving
