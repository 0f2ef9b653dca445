#include "decision/features/event_list.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tael::decision {
namespace {

constexpr long double kUnitsInOne = 1e9L;

}  // namespace

ExactSum::ExactSum(double number) {
  // A float64 of a million or more has no ninth decimal: its last digits are noise from the binary
  // form, and are dropped so that 12345678.91 adds exactly that.
  const double size = std::abs(number);
  const int64_t step = size < 1e6 ? 1 : size < 1e9 ? 1'000 : size < 1e12 ? 1'000'000 : 10'000'000;
  const double whole = std::trunc(number);
  const int64_t steps = std::llround((number - whole) * (1e9 / static_cast<double>(step)));
  units_ = Units{static_cast<int64_t>(whole)} * 1'000'000'000 + Units{steps} * step;
}

double ExactSum::divided_by(double divisor) const {
  // Two exact operands give a correctly rounded quotient. A wider type would round twice.
  constexpr Units kExact = Units{1} << 53;
  if (divisor == 1 && units_ % 1000 == 0 && units_ / 1000 < kExact && units_ / 1000 > -kExact)
    return static_cast<double>(units_ / 1000) / 1e6;  // NOLINT(bugprone-integer-division)
  return static_cast<double>(static_cast<long double>(units_) / (kUnitsInOne * divisor));
}

size_t EventList::place_of(int64_t time, uint64_t id) const {
  const auto order = [](const Event& event) { return std::pair(event.time, event.id); };
  return std::ranges::lower_bound(events_, std::pair(time, id), {}, order) - events_.begin();
}

bool EventList::has(int64_t time, uint64_t id) const {
  const size_t place = place_of(time, id);
  return place < events_.size() && events_[place].time == time && events_[place].id == id;
}

void EventList::add(const Event& event) {
  if (has(event.time, event.id)) return;
  const size_t place = place_of(event.time, event.id);
  events_.insert(events_.begin() + place, event);
  total_from(place);
  update_index(place);
}

void EventList::remove(int64_t time, uint64_t id) {
  if (!has(time, id)) return;
  const size_t place = place_of(time, id);
  events_.erase(events_.begin() + place);
  total_from(place);
  update_index(place);
}

void EventList::drop_before(int64_t time) {
  const size_t count = place_of(time, 0);
  events_.erase(events_.begin(), events_.begin() + count);
  totals_.erase(totals_.begin(), totals_.begin() + count);
  dropped_from_index_ += static_cast<int64_t>(count);
  if (2 * dropped_from_index_ <= index_.size()) return;
  index_ = {};
  dropped_from_index_ = 0;
}

// The newest events are left out, since others of the same moment, or a little late, often come
// before them. An event that comes before those in the index makes it start again.
void EventList::update_index(size_t changed) {
  constexpr int64_t kUnsettled = 32;
  if (static_cast<int64_t>(changed) < index_.size() - dropped_from_index_) {
    index_ = {};
    dropped_from_index_ = 0;
    return;
  }
  if (!wants_index_.is_made) return;
  for (int64_t next = index_.size() - dropped_from_index_;
       next + kUnsettled < std::ssize(events_) && events_[next].time < events_.back().time; ++next)
    index_.append(events_[next].value);
}

int64_t EventList::take_indexed(std::span<const Event>& part) const {
  wants_index_.is_made = true;
  const int64_t first = part.data() - events_.data() + dropped_from_index_;
  if (first >= index_.size() || first + std::ssize(part) < index_.size()) return index_.size();
  part = part.subspan(index_.size() - first);
  return first;
}

int64_t EventList::distinct(std::span<const Event> part, std::optional<double> also) const {
  const int64_t first = take_indexed(part);
  thread_local std::vector<double> others;
  others.clear();
  for (const Event& event : part) others.push_back(event.value);
  if (also) others.push_back(*also);
  if (first < index_.size())
    std::erase_if(others, [&](double value) { return index_.has_from(first, value); });
  std::ranges::sort(others);
  return index_.distinct_from(first) + (std::unique(others.begin(), others.end()) - others.begin());
}

std::optional<double> EventList::extreme(std::span<const Event> part, std::optional<double> also,
                                         double sign) const {
  const auto offer = [&](double value) {
    if (!also || sign * value > sign * *also) also = value;
  };
  if (const std::optional<double> indexed = index_.extreme_from(take_indexed(part), sign))
    offer(*indexed);
  for (const Event& event : part) offer(event.value);
  return also;
}

void EventList::total_from(size_t index) {
  totals_.resize(events_.size() + 1);
  for (; index < events_.size(); ++index)
    totals_[index + 1] = totals_[index] + ExactSum(events_[index].value);
}

std::span<const Event> EventList::between(int64_t first, int64_t last) const {
  const size_t begin = place_of(first, 0);
  return all().subspan(begin, std::max(begin, place_of(last + 1, 0)) - begin);
}

ExactSum EventList::sum(std::span<const Event> part) const {
  const size_t begin = part.data() - events_.data();
  return totals_[begin + part.size()] - totals_[begin];
}

}  // namespace tael::decision
