#pragma once

#include <cstdint>
#include <vector>

#include "serving/scheduler/cost_model.h"

namespace tael::serving {

// What follows from a model's costs on the devices that can run it.
class Costs {
 public:
  explicit Costs(int devices) : devices_(devices) {}

  CostModel& on(int device) { return devices_[device]; }
  const CostModel& on(int device) const { return devices_[device]; }

  // The cheapest device for this work, or one that has never run. When `probing`, the next best if
  // it is not far behind, so that its cost is kept up to date.
  int choose_device(int64_t work, bool probing = false) const;

  // As CostModel's, on the best device.
  Duration estimate(int64_t work) const;
  Duration hope(int64_t work) const { return on(choose_device(work)).hope(work); }

  // The most work worth merging with a first request of `work`. Beyond it, a larger batch keeps
  // others waiting longer and saves little. It must save more if they may be of a higher tier.
  int64_t worthwhile_work(int64_t work, bool tiers_compete) const;

 private:
  std::vector<CostModel> devices_;
};

}  // namespace tael::serving
