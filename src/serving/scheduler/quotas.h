#pragma once

#include <vector>

#include "base/status.h"
#include "serving/scheduler/tenancy.h"

namespace tael::serving {

// Holds tenants to their rates, and shrinks the rates while the server is overloaded: the lowest
// tier's first, and never those above the tier that suffers. One call at a time.
class Quotas {
 public:
  explicit Quotas(const Tenancy& tenancy);

  // Counts one request, or refuses it.
  Status admit(int tenant, TimePoint now);

  // A request of this tier was refused by a queue, or waited too long in one.
  void note_overload(int tier, TimePoint now);

  // The share of their rates that a tier's tenants now have.
  double factor(int tier, TimePoint now);

 private:
  struct Bucket {
    double tokens = 0;
    TimePoint filled;
  };

  void catch_up(TimePoint now);
  void adjust();

  const Tenancy& tenancy_;
  std::vector<Bucket> buckets_;  // By tenant.
  std::vector<double> factors_;  // By tier.
  int highest_overloaded_;       // Since the last adjustment; past the last tier if none.
  TimePoint next_adjustment_;
};

}  // namespace tael::serving
