#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "base/function_ref.h"
#include "serving/scheduler/tenancy.h"
#include "serving/scheduler/ticket.h"

namespace tael::serving {

// The tickets that wait for one model. Tiers share its work by weight and a tier's tenants equally
// (start-time fair queueing). One tenant's tickets go by priority, then by arrival.
class FairQueue {
 public:
  struct Backlog {
    int64_t count = 0;
    int64_t work = 0;
    int64_t bytes = 0;
  };
  enum class Step { Take, Skip, Stop };

  explicit FairQueue(const Tenancy& tenancy);

  bool empty() const { return active_.empty(); }
  int64_t size() const { return size_; }
  Backlog backlog(int tenant) const { return flows_[tenant].total; }
  Backlog backlog(int tenant, uint64_t level) const;

  void push(Ticket& ticket);
  void remove(Ticket& ticket);
  // Removes a ticket that is served from its tenant's share.
  void take(Ticket& ticket);

  // The ticket that expires first, or null if none ever does.
  Ticket* next_to_expire() const { return expiring_.empty() ? nullptr : *expiring_.begin(); }

  // The work that would be served before a new ticket, if tenants with a backlog keep it up.
  int64_t work_ahead_of(const Ticket& ticket) const;

  // Visits a tier's tickets in the order of service, as if those that the visitor takes were gone.
  void walk(int tier, FunctionRef<Step(Ticket&)> visit);

 private:
  struct ServedFirst {
    bool operator()(const Ticket* a, const Ticket* b) const;
  };
  struct ExpiresFirst {
    bool operator()(const Ticket* a, const Ticket* b) const;
  };
  using Tickets = std::set<Ticket*, ServedFirst>;

  struct Flow {
    Tickets tickets;
    Backlog total;
    std::map<uint64_t, Backlog> levels;
    double virtual_time = 0;  // The work that it has had, over its share.
  };
  struct Cursor {
    int tenant;
    Tickets::const_iterator next;
    double virtual_time;
  };

  double share_of(int tenant) const;
  void count(const Ticket& ticket, int sign);

  const Tenancy& tenancy_;
  std::vector<Flow> flows_;          // By tenant.
  std::vector<int> active_;          // The tenants with tickets.
  std::vector<int> active_in_tier_;  // How many of them each tier has.
  std::set<Ticket*, ExpiresFirst> expiring_;
  int64_t size_ = 0;
  double virtual_now_ = 0;
  std::vector<Cursor> cursors_;
};

}  // namespace tael::serving
