#pragma once

#include <string>
#include <vector>

#include "base/clock.h"

namespace tael::serving {

struct Tier {
  std::string name;
  double weight = 1;
  Duration goal{};           // Its p99; zero for none.
  int reserved_workers = 0;  // For each model, beside those that all tiers share.
  std::vector<int> cores;    // Where the reserved workers run; empty for anywhere.
};

struct Tenant {
  std::string name;
  int tier = 0;     // An index into Tenancy::tiers.
  double rate = 0;  // Requests a second; zero for no quota.
};

// Who shares a server. Fixed while it runs. The default is one tenant, with no goal and no quota.
struct Tenancy {
  std::vector<Tier> tiers{{"default"}};      // The highest first.
  std::vector<Tenant> tenants{{"default"}};  // The first is for callers that name none.

  const Tier& tier_of(int tenant) const { return tiers[tenants[tenant].tier]; }
};

// Stands for every tier, where a worker is not reserved.
constexpr int kAnyTier = -1;

}  // namespace tael::serving
