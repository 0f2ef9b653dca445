#include "serving/scheduler/costs.h"

#include <algorithm>

namespace tael::serving {
namespace {

using namespace std::chrono_literals;

constexpr Duration kNegligibleBatch = 200us;  // Cheaper than handing its requests over one by one.
constexpr Duration kLongBatch = 25ms;         // Merging beyond this has to be nearly free.
constexpr int64_t kMostWork = int64_t{1} << 40;

}  // namespace

int Costs::choose_device(int64_t work, bool probing) const {
  if (devices_.size() == 1) return 0;
  const auto cost = [&](int device) { return on(device).hope(work); };
  int best = 0;
  for (int device = 1; device < devices_.size(); ++device) {
    if (cost(device) < cost(best)) best = device;
  }
  const int other = (best + 1) % static_cast<int>(devices_.size());
  return probing && cost(other) < 4 * cost(best) ? other : best;
}

Duration Costs::estimate(int64_t work) const {
  Duration least = Duration::max();
  for (const CostModel& device : devices_) least = std::min(least, device.estimate(work));
  return least;
}

int64_t Costs::worthwhile_work(int64_t work, bool tiers_compete) const {
  for (; work < kMostWork; work *= 2) {
    const Duration cost = estimate(work);
    const auto reaches = [&](const CostModel& device) { return device.reaches(2 * work); };
    if (std::ranges::none_of(devices_, reaches)) {
      if (cost >= kNegligibleBatch || cost == Duration::zero())
        return 2 * work;  // Try it, and see.
      continue;
    }
    const double most_growth = cost >= kLongBatch ? 1.25 : tiers_compete ? 1.5 : 1.8;
    if (cost >= kNegligibleBatch && estimate(2 * work) > most_growth * cost) break;
  }
  return work;
}

}  // namespace tael::serving
