#include "serving/scheduler/quotas.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

namespace tael::serving {
namespace {

constexpr Duration kAdjustEvery = std::chrono::milliseconds(100);
constexpr double kShrink = 0.8;
constexpr double kGrow = 1.1;
constexpr double kSmallestFactor = 0.1;
constexpr int kStepsToRecover = 100;  // More than any tier needs.

}  // namespace

Quotas::Quotas(const Tenancy& tenancy)
    : tenancy_(tenancy),
      factors_(tenancy.tiers.size(), 1.0),
      highest_overloaded_(tenancy.tiers.size()) {
  for (const Tenant& tenant : tenancy.tenants) buckets_.push_back({std::max(tenant.rate, 1.0)});
}

Status Quotas::admit(int index, TimePoint now) {
  const Tenant& tenant = tenancy_.tenants[index];
  if (tenant.rate == 0) return {};
  const double rate = tenant.rate * factor(tenant.tier, now);
  Bucket& bucket = buckets_[index];
  const double earned = rate * std::max(to_seconds(now - bucket.filled), 0.0);
  bucket.tokens = std::min(bucket.tokens + earned, std::max(rate, 1.0));  // A second's worth.
  bucket.filled = std::max(bucket.filled, now);
  if (bucket.tokens >= 1) {
    bucket.tokens -= 1;
    return {};
  }
  return {
      Status::OverQuota,
      fmt::format("the tenant '{}' is over its quota of {:.6g} requests a second{}", tenant.name,
                  rate, rate < tenant.rate ? ", which is reduced while the server is busy" : ""),
      from_seconds((1 - bucket.tokens) / rate)};
}

void Quotas::note_overload(int tier, TimePoint now) {
  catch_up(now);
  highest_overloaded_ = std::min(highest_overloaded_, tier);
}

double Quotas::factor(int tier, TimePoint now) {
  catch_up(now);
  return factors_[tier];
}

void Quotas::catch_up(TimePoint now) {
  if (now < next_adjustment_) return;
  const int64_t due = 1 + (now - next_adjustment_) / kAdjustEvery;
  const int64_t steps = std::min<int64_t>(due, kStepsToRecover * factors_.size());
  for (int64_t step = 0; step < steps; ++step) adjust();
  next_adjustment_ += due * kAdjustEvery;
}

void Quotas::adjust() {
  const int tiers = static_cast<int>(factors_.size());
  const int overloaded = std::exchange(highest_overloaded_, tiers);
  for (int tier = tiers - 1; tier >= overloaded; --tier) {
    if (factors_[tier] == kSmallestFactor) continue;
    factors_[tier] = std::max(factors_[tier] * kShrink, kSmallestFactor);
    break;
  }
  for (int tier = 0; tier < overloaded; ++tier) {
    if (factors_[tier] == 1) continue;
    factors_[tier] = std::min(factors_[tier] * kGrow, 1.0);
    break;
  }
}

}  // namespace tael::serving
