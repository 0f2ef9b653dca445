#include "serving/scheduler/cost_model.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tael::serving {
namespace {

int highest_bit(uint64_t bits) { return 63 - std::countl_zero(bits); }

}  // namespace

void CostModel::observe(int64_t work, Duration cost) {
  const int index = highest_bit(work);
  Point& point = points_[index];
  Point sample{static_cast<double>(work), static_cast<double>(std::max<int64_t>(cost.count(), 1))};
  if ((measured_ >> index & 1) == 0) {
    measured_ |= uint64_t{1} << index;
    point = sample;
    return;
  }
  // Noise only adds time. So one slow batch counts for little, and one fast batch for much.
  const double expected = point.nanoseconds * sample.work / point.work;
  sample.nanoseconds = std::min(sample.nanoseconds, 2 * expected);
  const double weight = sample.nanoseconds < expected / 2 ? 0.75 : 0.125;
  point.work += weight * (sample.work - point.work);
  point.nanoseconds += weight * (sample.nanoseconds - point.nanoseconds);
}

Duration CostModel::estimate(int64_t work) const {
  if (empty()) return {};
  const auto wanted = static_cast<double>(work);
  const int index = highest_bit(work);
  const int first_above = points_[index].work <= wanted ? index + 1 : index;
  const uint64_t above = measured_ >> first_above << first_above;
  const uint64_t below = measured_ ^ above;

  double nanoseconds = 0;
  if (above != 0 && below != 0) {
    const Point& low = points_[highest_bit(below)];
    const Point& high = points_[std::countr_zero(above)];
    nanoseconds =
        std::lerp(low.nanoseconds, high.nanoseconds, (wanted - low.work) / (high.work - low.work));
  } else {
    const Point& nearest = points_[below != 0 ? highest_bit(below) : std::countr_zero(above)];
    nanoseconds = nearest.nanoseconds * wanted / nearest.work;
  }
  constexpr double kDay = 86400e9;
  return Duration(static_cast<int64_t>(std::min(nanoseconds, kDay)));
}

Duration CostModel::hope(int64_t work) const {
  const Duration cautious = estimate(work);
  if (std::popcount(measured_) < 2) return cautious;
  const Point& first = points_[std::countr_zero(measured_)];
  const Point& last = points_[highest_bit(measured_)];
  if (work <= last.work) return cautious;
  const double slope =
      std::max(last.nanoseconds - first.nanoseconds, 0.0) / (last.work - first.work);
  return std::min(cautious, from_seconds(1e-9 * (last.nanoseconds + slope * (work - last.work))));
}

bool CostModel::reaches(int64_t work) const { return measured_ >> highest_bit(work) != 0; }

}  // namespace tael::serving
