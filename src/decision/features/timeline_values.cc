// How a timeline counts its distinct values.

#include <algorithm>

#include "decision/features/timeline.h"

namespace tael::decision {
namespace {

void keep_distinct(std::vector<double>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

std::vector<Position> Timeline::unindexed_positions() const {
  std::vector<Position> positions;
  for (const Event& event : unindexed_) positions.push_back(event.position());
  return positions;
}

bool Timeline::has_value(TimeSpan span, double value) {
  return std::ranges::count(events_in(span), value, &Event::value) > 0 ||
         (next_page_ != 0 && source_->has_value(key_, span, value + 0.0, unindexed_positions()));
}

int64_t Timeline::count_values(TimeSpan span, std::optional<double> also) {
  std::optional<Tally> last = std::exchange(tally_, std::nullopt);
  if (!last || !slide(*last, span)) {
    // A copy that is read only once, as one from Redis is, asks the index just one question.
    if (!std::exchange(has_counted_, true) || next_page_ == 0) return count_afresh(span, also);
    last = {span, count_afresh(span, std::nullopt)};
  }
  last->asked = also;
  last->is_asked_new = also && !has_value(span, *also);
  tally_ = last;
  return tally_->count + (tally_->is_asked_new ? 1 : 0);
}

int64_t Timeline::count_afresh(TimeSpan span, std::optional<double> also) {
  std::vector<double> values;
  if (also) values.push_back(*also + 0.0);
  for (const Event& event : next_page_ == 0 ? events_ : indexed_) {
    if (span.holds(event.time)) values.push_back(event.value);
  }
  keep_distinct(values);
  int64_t count = std::ssize(values);
  if (next_page_ == 0) return count;
  // The index counts the rest, but for those of events that it does not know to have been removed.
  for (const Event& removed : unindexed_) {
    if (std::ranges::count(values, removed.value) > 0) continue;
    values.push_back(removed.value);
    count += source_->has_value(key_, span, removed.value, unindexed_positions()) ? 1 : 0;
  }
  return count + source_->count_values(key_, span, values);
}

// Only the value of an event that lies in just one of the two spans can change the count.
bool Timeline::slide(Tally& tally, TimeSpan span) {
  constexpr size_t kMostSearches = 8;  // More would cost what counting afresh does.
  const auto [early_start, late_start] = std::minmax(tally.span.first, span.first);
  const auto [early_end, late_end] = std::minmax(tally.span.last, span.last);
  std::vector<double> values;
  for (const TimeSpan between :
       {TimeSpan{early_start, late_start - 1}, TimeSpan{early_end + 1, late_end}}) {
    if (between.last < between.first) continue;
    open_at(between.first);
    open_at(between.last + 1);
    const std::span<const Event> events = events_in(between);
    if (!pages_in(between).empty() || values.size() + events.size() > kMostSearches) return false;
    for (const Event& event : events) values.push_back(event.value);
  }
  if (lost_until_ > early_start) return false;
  open_edge(span.first);
  keep_distinct(values);
  for (const double value : values)
    tally.count += (has_value(span, value) ? 1 : 0) - (has_value(tally.span, value) ? 1 : 0);
  tally.span = span;
  return true;
}

// A request's own event nearly always comes next, and has the value that it asked about.
void Timeline::add_to_tally(const Event& event) {
  if (!tally_ || !tally_->span.holds(event.time)) return;
  if (tally_->asked != event.value) return tally_.reset();
  tally_->count += std::exchange(tally_->is_asked_new, false) ? 1 : 0;
}

}  // namespace tael::decision
