#pragma once

#include <mutex>
#include <vector>

#include "serving/scheduler/quotas.h"
#include "telemetry/histogram.h"

namespace tael::serving {

// Each tenant's quota, and how it has been served, over all models. Safe to share among threads.
class TenantAccounts {
 public:
  struct Account {
    TimeHistogram answered;
    uint64_t within_goal = 0;  // Of those answered.
    uint64_t refused = 0;      // For want of room or time, which misses the goal too.
    uint64_t over_quota = 0;
    double quota = 0;  // As it stands now; zero for none.
  };

  explicit TenantAccounts(const Tenancy& tenancy)
      : tenancy_(tenancy), quotas_(tenancy), accounts_(tenancy.tenants.size()) {}

  Status admit(int tenant, TimePoint now);
  void record(int tenant, const Status& status, Duration queued, Duration total, TimePoint now);

  // By tenant.
  std::vector<Account> snapshot(TimePoint now);

 private:
  const Tenancy& tenancy_;
  std::mutex mutex_;
  Quotas quotas_;
  std::vector<Account> accounts_;
};

}  // namespace tael::serving
