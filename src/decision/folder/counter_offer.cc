#include "decision/folder/counter_offer.h"

#include <algorithm>

#include "base/status.h"
#include "decision/rules/fraction.h"

namespace tael::decision {
namespace {

// What a request's own event adds to a count or a sum. It is new, so decay has not touched it.
Fraction own_part(const Window& window, const FeatureSet& features, const Frame& request) {
  const Series& series = features.series[window.series];
  const auto kept = series.keep(request.values, [](std::string_view /*text*/) { return 0; });
  return Fraction::of(!kept ? 0 : window.aggregate == Aggregate::Count ? 1 : kept->number);
}

}  // namespace

std::vector<double> CounterOffer::candidates(double asked) const {
  auto lower = std::make_reverse_iterator(std::ranges::lower_bound(values, asked));
  auto higher = std::ranges::upper_bound(values, asked);
  if (find == Find::Largest) return {lower, values.rend()};
  if (find == Find::Smallest) return {higher, values.end()};
  const auto distance = [from = Fraction::of(asked)](double value) {
    const Fraction gap = Fraction::of(value) - from;
    return gap.sign() < 0 ? -gap : gap;
  };
  std::vector<double> ordered;
  std::ranges::merge(lower, values.rend(), higher, values.end(), std::back_inserter(ordered),
                     std::less(), distance, distance);
  return ordered;
}

bool CounterOffer::suppose(double value, const FeatureSet& features, const Frame& asked,
                           Frame& trial) const {
  trial.refer_to(asked);
  trial.values[slot] = Value::of_number(value);
  for (const InputField& object : features.requests().objects) gather_object(object, trial);
  derive(features.derived, Stage::Inputs, trial);
  const Status counted = attempt([&] {
    for (const int32_t index : windows) {
      const Window& window = features.windows[index];
      Value& total = trial.values[window.slot];
      if (!total.is_present()) continue;
      const Fraction others = Fraction::of(total.number()) - own_part(window, features, asked);
      total = Value::of_number((others + own_part(window, features, trial)).to_double());
    }
  });
  derive(features.derived, Stage::Lookups, trial);
  derive(features.derived, Stage::Windows, trial);
  return counted.ok();
}

}  // namespace tael::decision
