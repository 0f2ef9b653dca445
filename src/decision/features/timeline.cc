#include "decision/features/timeline.h"

#include <algorithm>

namespace tael::decision {

std::optional<int64_t> series_in_key(std::string_view key) {
  if (key.size() < kKeyDigestBytes + sizeof(int64_t)) return std::nullopt;
  return Unpacker(key.substr(kKeyDigestBytes)).word();
}

SummaryKind kind_in_key(std::string_view key) {
  constexpr size_t kBefore = kKeyDigestBytes + sizeof(int64_t);
  return SummaryKind::of_code(key.size() > kBefore ? Unpacker(key.substr(kBefore)).word() : 0);
}

void Timeline::expire(int64_t second) {
  expired_by_ = second;
  const auto goes = [&](int64_t expires, int64_t time) {
    if (expires <= second) lost_until_ = std::max(lost_until_, time + 1);
    return expires <= second;
  };
  std::erase_if(events_, [&](const Event& event) { return goes(event.expires, event.time); });
  std::erase_if(pages_,
                [&](const Page& page) { return goes(page.expires, page.summary.latest_time); });
}

std::vector<Event>::iterator Timeline::place_of(Position position) {
  if (events_.empty() || events_.back().position() < position) return events_.end();
  return std::ranges::lower_bound(events_, position, {}, &Event::position);
}

std::span<const Event> Timeline::events_in(TimeSpan span) {
  const auto first = place_of({span.first, 0});
  return {first, std::max(first, place_of({span.last + 1, 0}))};
}

std::span<const Timeline::Page> Timeline::pages_in(TimeSpan span) const {
  const auto from = [&](int64_t time) {
    return std::ranges::lower_bound(pages_, Position{time, 0}, {}, &Page::first);
  };
  return {from(span.first), std::max(from(span.first), from(span.last + 1))};
}

void Timeline::read_page(const Page& page, std::vector<Event>& events,
                         std::vector<Page>& pages) const {
  const std::optional<std::string> bytes = source_->page(key_, page.number);
  if (!bytes) throw PageGone();
  Unpacker unpacker(*bytes);
  unpack_pieces(unpacker, events, pages);
}

void Timeline::open(size_t page) {
  std::vector<Event> events;
  std::vector<Page> pages;
  read_page(pages_[page], events, pages);
  retired_.push_back(pages_[page].number);
  events_.insert(place_of(pages_[page].first), std::move_iterator(events.begin()),
                 std::move_iterator(events.end()));
  pages_.insert(pages_.erase(pages_.begin() + page), std::move_iterator(pages.begin()),
                std::move_iterator(pages.end()));
  expire(expired_by_);
}

// Until no page has events from both before that time and after.
void Timeline::open_at(int64_t time) {
  while (true) {
    const auto next = std::ranges::lower_bound(pages_, Position{time, 0}, {}, &Page::first);
    if (next == pages_.begin() || next[-1].summary.latest_time < time) return;
    open(next - pages_.begin() - 1);
  }
}

// Until no page could hold an event at that position.
void Timeline::open_at(Position position) {
  while (true) {
    const auto next = std::ranges::upper_bound(pages_, position, {}, &Page::first);
    if (next == pages_.begin() || next[-1].summary.latest_time < position.first) return;
    const auto follower = place_of(next[-1].first);
    if (follower != events_.end() && follower->position() <= position) return;
    open(next - pages_.begin() - 1);
  }
}

void Timeline::open_edge(int64_t time) {
  constexpr size_t kMostEdges = 3;
  if (!std::exchange(has_new_edges_, true)) edges_.clear();
  if (edges_.size() == kMostEdges) edges_.erase(edges_.begin());
  edges_.push_back(time);
  open_at(time);
}

const Event* Timeline::find(Position position) {
  open_at(position);
  const auto place = place_of(position);
  return place != events_.end() && place->position() == position ? &*place : nullptr;
}

void Timeline::add(Event event) {
  ++events_added_;
  const bool is_known = find(event.position()) != nullptr;
  const auto place = place_of(event.position());
  if (is_known) {
    place->expires = std::max(place->expires, event.expires);
    place->came_twice |= place->arrival != event.arrival;
    return;
  }
  event.value += 0.0;  // Minus zero is zero.
  if (indexes_values()) indexed_.push_back(event);
  add_to_tally(event);
  events_.insert(place, std::move(event));
}

bool Timeline::remove(Position position) {
  const Event* event = find(position);
  if (event == nullptr) return false;
  tally_.reset();
  const auto is_it = [&](const Event& each) { return each.position() == position; };
  if (indexes_values() && std::erase_if(indexed_, is_it) == 0) unindexed_.push_back(*event);
  events_.erase(place_of(position));
  return true;
}

Summary Timeline::summarise(TimeSpan span) {
  open_edge(span.first);
  open_at(span.last + 1);
  Summary summary;
  for (const Page& page : pages_in(span)) summary.merge(page.summary, kind_);
  for (const Event& event : events_in(span)) summary.add(event, kind_);
  return summary;
}

std::optional<int64_t> Timeline::latest_time(TimeSpan span) {
  open_at(span.last + 1);
  std::optional<int64_t> latest;
  const TimeSpan until{INT64_MIN, span.last};
  if (const auto events = events_in(until); !events.empty()) latest = events.back().time;
  if (const auto pages = pages_in(until); !pages.empty())
    latest = std::max(latest, std::optional(pages.back().summary.latest_time));
  return latest >= span.first ? latest : std::nullopt;
}

std::vector<Event> Timeline::latest_events(TimeSpan span, size_t count) {
  open_at(span.last + 1);
  const auto is_earlier = [](const Event& a, const Event& b) { return a.precedes(b); };
  while (true) {
    const std::span<const Event> loose = events_in(span);
    std::vector<Event> latest(loose.begin(), loose.end());
    std::ranges::sort(latest, is_earlier);
    latest.erase(latest.begin(), latest.end() - std::min(count, latest.size()));

    // Of the pages that may hold a later event than one of those, the one with the latest.
    const Page* rival = nullptr;
    for (const Page& page : pages_in({INT64_MIN, span.last})) {
      const Event& last = page.summary.last;
      if (last.time < span.first || (latest.size() == count && last.precedes(latest[0]))) continue;
      if (rival == nullptr || rival->summary.last.precedes(last)) rival = &page;
    }
    if (rival == nullptr) {
      if (!latest.empty()) open_edge(latest[0].time);
      return latest;
    }
    open(rival - pages_.data());
  }
}

void Timeline::scan(Position from, FunctionRef<bool(const Event&)> visit) const {
  scan(events_, pages_, from, visit);
}

bool Timeline::scan(std::span<const Event> events, std::span<const Page> pages, Position from,
                    FunctionRef<bool(const Event&)> visit) const {
  while (!events.empty() || !pages.empty()) {
    if (pages.empty() || (!events.empty() && events[0].position() < pages[0].first)) {
      if (events[0].position() >= from && !visit(events[0])) return false;
      events = events.subspan(1);
      continue;
    }
    const bool is_passed =
        pages[0].summary.latest_time < from.first || (pages.size() > 1 && pages[1].first <= from);
    if (!is_passed && pages[0].expires > expired_by_) {
      std::vector<Event> its_events;
      std::vector<Page> its_pages;
      read_page(pages[0], its_events, its_pages);
      if (!scan(its_events, its_pages, from, visit)) return false;
    }
    pages = pages.subspan(1);
  }
  return true;
}

}  // namespace tael::decision
