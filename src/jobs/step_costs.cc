#include "jobs/step_costs.h"

#include <algorithm>
#include <iterator>

namespace tael {
namespace {

constexpr int kLeastProfiledCalls = 3;
constexpr int kMostProfiledCalls = 10'000;

// The rate for the nearest size below, so that a floor errs on the low side.
double read_rate(const Peaks& peaks, double working_set) {
  const auto above = peaks.read_bytes.upper_bound(static_cast<int64_t>(working_set));
  return (above == peaks.read_bytes.begin() ? above : std::prev(above))->second;
}

// For one run. Its values are still in the cache that they fit in, but between two readings of its
// weights come all the others of the model.
double floor_seconds(const StepTimes& times, const Peaks& peaks, double all_weight_bytes) {
  const Work& work = times.work;
  const auto runs = static_cast<double>(times.runs);
  double arithmetic = 0;
  for (const Arithmetic kind : kArithmetics)
    arithmetic += work.operations[kind] / peaks.operations[kind];
  const double values = work.value_bytes / read_rate(peaks, work.value_bytes / runs);
  const double weights = work.weight_bytes / read_rate(peaks, all_weight_bytes);
  const double bus = work.bus_bytes > 0 ? work.bus_bytes / peaks.bus_bytes : 0;
  const double longest = std::max({arithmetic, values, weights, bus}) / runs;
  return longest > 0 ? std::max(longest, peaks.least_seconds) : 0;
}

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

std::vector<StepCost> measure_steps(std::shared_ptr<const Engine> engine, RowPool& rows,
                                    const Peaks& peaks, double seconds) {
  Runner runner(std::move(engine));
  Profile first;  // The first call allocates, and may compile.
  runner.run(rows.next(), &first);

  Profile profile;
  const TimePoint end = Clock::now() + from_seconds(seconds);
  int calls = 0;
  for (; calls < kLeastProfiledCalls || (calls < kMostProfiledCalls && Clock::now() < end); ++calls)
    runner.run(rows.next(), &profile);

  double all_weight_bytes = 0;
  for (const StepTimes& times : profile.steps())
    all_weight_bytes += times.work.weight_bytes / static_cast<double>(times.runs);

  std::vector<StepCost> costs;
  double all_us = 0;
  for (const StepTimes& times : profile.steps()) {
    // On a GPU, calls with different numbers of tokens may run different kernels.
    const double taking_part = static_cast<double>(times.seconds.size()) / calls;
    const double runs = static_cast<double>(times.runs) / calls;
    const Work& work = times.work;
    costs.push_back({.step = times.step,
                     .us = 1e6 * median_of(times.seconds) * taking_part,
                     .floor_us = 1e6 * floor_seconds(times, peaks, all_weight_bytes) * runs,
                     .operations = work.all_operations() / calls,
                     .bytes = (work.value_bytes + work.weight_bytes + work.bus_bytes) / calls});
    all_us += costs.back().us;
  }
  for (StepCost& cost : costs) cost.share = all_us > 0 ? cost.us / all_us : 0;
  return costs;
}

}  // namespace tael
