#include "decision/features/memory_timelines.h"

#include <algorithm>
#include <set>

#include <ext/pb_ds/assoc_container.hpp>

namespace tael::decision {

class MemoryTimelines::ValueIndex {
 public:
  void change(const Event& event, bool adds) {
    std::set<Position>& events = events_[event.value];
    if (!events.empty()) last_seen_.erase({events.rbegin()->first, event.value});
    if (adds)
      events.insert(event.position());
    else
      events.erase(event.position());
    if (!events.empty()) last_seen_.insert({events.rbegin()->first, event.value});
  }

  int64_t count(TimeSpan span, std::span<const double> except) const {
    const Seen after{span.last + 1, -INFINITY};
    auto count = static_cast<int64_t>(last_seen_.order_of_key(after) -
                                      last_seen_.order_of_key({span.first, -INFINITY}));
    for (auto later = last_seen_.lower_bound(after); later != last_seen_.end(); ++later)
      count += has(span, later->second, {}) ? 1 : 0;
    for (const double value : except) count -= has(span, value, {}) ? 1 : 0;
    return count;
  }

  bool has(TimeSpan span, double value, std::span<const Position> except) const {
    const auto found = events_.find(value);
    if (found == events_.end()) return false;
    for (auto each = found->second.lower_bound({span.first, 0});
         each != found->second.end() && each->first <= span.last; ++each) {
      if (std::ranges::count(except, *each) == 0) return true;
    }
    return false;
  }

 private:
  using Seen = std::pair<int64_t, double>;

  std::map<double, std::set<Position>> events_;
  // A set that knows the rank of each member.
  __gnu_pbds::tree<Seen, __gnu_pbds::null_type, std::less<>, __gnu_pbds::rb_tree_tag,
                   __gnu_pbds::tree_order_statistics_node_update>
      last_seen_;
};

MemoryTimelines::MemoryTimelines() = default;
MemoryTimelines::~MemoryTimelines() = default;

MemoryTimelines::Held& MemoryTimelines::held(const std::string& key) {
  const auto [found, is_new] = held_.try_emplace(key);
  if (is_new) found->second.timeline = Timeline(key, *this);
  return found->second;
}

Timeline& MemoryTimelines::at(const std::string& key) { return held(key).timeline; }

void MemoryTimelines::add(const std::string& key, Event event) {
  constexpr int64_t kChangesBetweenSaves = 32;
  auto& [timeline, pages, values] = held(key);
  timeline.add(std::move(event));
  if (timeline.events_added() + timeline.pages_opened() < kChangesBetweenSaves) return;
  TimelineChanges changes = timeline.save();
  for (const int64_t number : changes.retired) pages.erase(number);
  for (TimelineChanges::Page& page : changes.written) pages[page.number] = std::move(page.bytes);
  if (values == nullptr && !changes.indexed.empty()) values = std::make_shared<ValueIndex>();
  for (const Event& each : changes.unindexed) values->change(each, false);
  for (const Event& each : changes.indexed) values->change(each, true);
}

std::vector<std::string> MemoryTimelines::keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, each] : held_) keys.push_back(key);
  return keys;
}

std::optional<std::string> MemoryTimelines::page(std::string_view key, int64_t number) {
  return held_.find(key)->second.pages.at(number);
}

int64_t MemoryTimelines::count_values(std::string_view key, TimeSpan span,
                                      std::span<const double> except) {
  return held_.find(key)->second.values->count(span, except);
}

bool MemoryTimelines::has_value(std::string_view key, TimeSpan span, double value,
                                std::span<const Position> except) {
  return held_.find(key)->second.values->has(span, value, except);
}

}  // namespace tael::decision
