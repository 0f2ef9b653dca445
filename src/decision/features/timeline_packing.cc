// How a timeline's head is kept short: which runs of its events and pages become new pages.

#include <algorithm>

#include "base/arithmetic.h"
#include "decision/features/timeline.h"
#include "decision/features/wall_clock.h"

namespace tael::decision {
namespace {

constexpr size_t kMostEventsOfQuietKey = 128;
constexpr size_t kEventsInPage = 32;
constexpr size_t kPagesInPage = 8;
// The newest events stay in the head, since others that are a little late often come before them.
constexpr size_t kEventsLeftOut = 8;

}  // namespace

// It packs one level at a time, from the events up. At each, a run is as many pieces in a row as
// have that level or a lower one, and no edge between them.
class Timeline::Packing {
 public:
  Packing(Timeline& timeline, TimelineChanges& changes) : timeline_(timeline), changes_(changes) {}

  std::vector<Piece> pack(std::vector<Piece> pieces) {
    const auto reaches = [&](const Piece& piece) { return level_of(piece) >= level_; };
    for (; std::ranges::any_of(pieces, reaches); ++level_) {
      pack_level(pieces);
      pieces = std::exchange(packed_, {});
    }
    return pieces;
  }

  static int64_t last_time_of(const Piece& piece) {
    const Page* page = std::get_if<Page>(&piece);
    return page != nullptr ? page->summary.latest_time : std::get<Event>(piece).time;
  }
  static int64_t expiry_of(std::span<const Piece> pieces) {
    int64_t expires = 0;
    for (const Piece& piece : pieces)
      expires = std::max(expires, std::visit([](const auto& each) { return each.expires; }, piece));
    return expires;
  }

 private:
  static int level_of(const Piece& piece) {
    const Page* page = std::get_if<Page>(&piece);
    return page != nullptr ? page->level : 0;
  }
  static Position first_of(const Piece& piece) {
    const Page* page = std::get_if<Page>(&piece);
    return page != nullptr ? page->first : std::get<Event>(piece).position();
  }

  void pack_level(std::span<Piece> pieces) {
    // Whether each piece follows another, with no edge between them.
    std::vector<bool> is_joined(pieces.size() + 1);
    for (size_t i = 1; i < pieces.size(); ++i) {
      is_joined[i] = std::ranges::none_of(timeline_.edges_, [&](int64_t edge) {
        return last_time_of(pieces[i - 1]) < edge && edge <= first_of(pieces[i]).first;
      });
    }
    for (size_t first = 0, end = 1; first < pieces.size(); first = end++) {
      if (level_of(pieces[first]) > level_) {
        keep(pieces.subspan(first, 1));
        continue;
      }
      while (is_joined[end] && level_of(pieces[end]) <= level_) ++end;
      const std::span<Piece> run = pieces.subspan(first, end - first);
      if (is_joined[first] && is_joined[end])
        pack_enclosed(run);
      else
        pack_open(run, is_joined[end]);
    }
  }

  size_t page_size() const { return level_ == 0 ? kEventsInPage : kPagesInPage; }

  // A run between two higher pages is what a late event or an erasure has opened. All of it goes.
  void pack_enclosed(std::span<Piece> run) {
    if (run.size() == 1) return keep(run);
    for (int64_t left = ceil_div(std::ssize(run), page_size() * 3 / 2); left > 0; --left) {
      const size_t size = run.size() / left;
      make_page(run.first(size));
      run = run.subspan(size);
    }
  }

  // A run at an edge or an end gives up only full pages, as far from there as can be.
  void pack_open(std::span<Piece> run, bool packs_its_end) {
    std::vector<size_t> own;
    for (size_t i = 0; i < run.size(); ++i) {
      if (level_of(run[i]) == level_) own.push_back(i);
    }
    const size_t left_out = std::min(own.size(), level_ == 0 ? kEventsLeftOut : 0);
    const size_t taken = (own.size() - left_out) / page_size() * page_size();
    const size_t start = packs_its_end ? own.size() - taken : 0;
    size_t done = 0;
    for (size_t i = start; i < start + taken; i += page_size()) {
      keep(run.subspan(done, own[i] - done));
      done = own[i + page_size() - 1] + 1;
      make_page(run.subspan(own[i], done - own[i]));
    }
    keep(run.subspan(done));
  }

  void keep(std::span<Piece> pieces) { std::ranges::move(pieces, std::back_inserter(packed_)); }

  void make_page(std::span<const Piece> pieces) {
    Page page{first_of(pieces[0]), timeline_.next_page_++, level_ + 1, expiry_of(pieces)};
    // Its first id takes room, and is needed only to part it from earlier events of the same time.
    if (packed_.empty() || last_time_of(packed_.back()) < page.first.first) page.first.second = 0;
    for (const Piece& piece : pieces) {
      if (const Page* inner = std::get_if<Page>(&piece))
        page.summary.merge(inner->summary, timeline_.kind_);
      else
        page.summary.add(std::get<Event>(piece), timeline_.kind_);
    }
    changes_.written.push_back({page.number, page.expires, timeline_.pack_pieces(pieces)});
    packed_.emplace_back(std::move(page));
  }

  Timeline& timeline_;
  TimelineChanges& changes_;
  int level_ = 0;
  std::vector<Piece> packed_;
};

TimelineChanges Timeline::save() {
  if (next_page_ == 0 && events_.size() > kMostEventsOfQuietKey) {
    // By the clock, so that a key which expires and comes back does not use its numbers again.
    next_page_ = wall_time();
    if (kind_.holds == SummaryKind::Values) indexed_ = events_;
  }
  TimelineChanges changes{.retired = std::exchange(retired_, {}),
                          .indexed = std::exchange(indexed_, {}),
                          .unindexed = std::exchange(unindexed_, {}),
                          .lost_until = lost_until_};
  std::vector<Piece> pieces;
  pieces.reserve(events_.size() + pages_.size());
  auto event = events_.begin();
  for (Page& page : pages_) {
    while (event != events_.end() && event->position() < page.first)
      pieces.emplace_back(std::move(*event++));
    pieces.emplace_back(std::move(page));
  }
  std::move(event, events_.end(), std::back_inserter(pieces));
  if (next_page_ != 0) pieces = Packing(*this, changes).pack(std::move(pieces));
  if (!pieces.empty()) {
    changes.head = {0, Packing::expiry_of(pieces), pack_head(pieces)};
    changes.latest_time = Packing::last_time_of(pieces.back());
  }

  events_.clear();
  pages_.clear();
  for (Piece& piece : pieces) {
    if (Page* page = std::get_if<Page>(&piece))
      pages_.push_back(std::move(*page));
    else
      events_.push_back(std::move(std::get<Event>(piece)));
  }
  events_added_ = 0;
  has_new_edges_ = false;
  return changes;
}

}  // namespace tael::decision
