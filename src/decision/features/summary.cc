#include "decision/features/summary.h"

#include <algorithm>

namespace tael::decision {

void Summary::offer_ends(const Event& earliest, const Event& latest) {
  if (count == 0 || earliest.precedes(first)) first = earliest;
  if (count == 0 || last.precedes(latest)) last = latest;
}

void Summary::add(const Event& event, SummaryKind kind) {
  if (kind.holds == SummaryKind::Ends) offer_ends(event, event);
  ++count;
  latest_time = std::max(latest_time, event.time);
  if (kind.holds == SummaryKind::Decayed)
    decayed.add(event.time, ExactSum(event.value), kind.half_life);
  if (kind.holds != SummaryKind::Totals) return;
  const double value = event.value + 0.0;  // Minus zero is zero.
  least = std::min(least, value);
  greatest = std::max(greatest, value);
  if (value == 0) return;
  const ExactSum term(value);
  sum += term;
  squares += Int256::product(term.units(), term.units());
}

void Summary::merge(const Summary& other, SummaryKind kind) {
  if (kind.holds == SummaryKind::Ends) offer_ends(other.first, other.last);
  count += other.count;
  latest_time = std::max(latest_time, other.latest_time);
  sum += other.sum;
  squares += other.squares;
  least = std::min(least, other.least);
  greatest = std::max(greatest, other.greatest);
  decayed.merge(other.decayed);
}

}  // namespace tael::decision
