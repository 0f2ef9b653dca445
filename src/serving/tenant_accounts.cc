#include "serving/tenant_accounts.h"

namespace tael::serving {

Status TenantAccounts::admit(int tenant, TimePoint now) {
  if (tenancy_.tenants[tenant].rate == 0) return {};
  const std::lock_guard lock(mutex_);
  return quotas_.admit(tenant, now);
}

void TenantAccounts::record(int tenant, const Status& status, Duration queued, Duration total,
                            TimePoint now) {
  const Duration goal = tenancy_.tier_of(tenant).goal;
  const bool has_goal = goal > Duration::zero();
  const bool refused = status.code == Status::Unavailable && status.retry_after > Duration::zero();
  // A caller's own impossible deadline is no sign of overload. A wait that it cannot afford is.
  const Duration wait = refused ? status.retry_after : queued;
  const std::lock_guard lock(mutex_);
  Account& account = accounts_[tenant];
  if (status.ok()) account.answered.add(total);
  account.within_goal += status.ok() && (!has_goal || total <= goal) ? 1 : 0;
  account.refused += refused ? 1 : 0;
  account.over_quota += status.code == Status::OverQuota ? 1 : 0;
  if (has_goal ? wait > goal / 2 : refused)
    quotas_.note_overload(tenancy_.tenants[tenant].tier, now);
}

std::vector<TenantAccounts::Account> TenantAccounts::snapshot(TimePoint now) {
  const std::lock_guard lock(mutex_);
  std::vector<Account> accounts = accounts_;
  for (size_t i = 0; i < accounts.size(); ++i)
    accounts[i].quota = tenancy_.tenants[i].rate * quotas_.factor(tenancy_.tenants[i].tier, now);
  return accounts;
}

}  // namespace tael::serving
