#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "decision/features/summary.h"
#include "tael/error.h"

// A timeline holds the events of one key of one series, so that a window over a million of them
// costs little more than one over a hundred.
//
// Its head is a short list in order of time. For a quiet key that is just the events. In a busy
// one, runs of events have been packed into pages, and runs of pages into further pages, and the
// list has only the summary of each. A window merges the summaries that lie wholly inside it, and
// opens the pages that its edges cut: it puts their contents in their place in the list. Saving
// packs the list again, but not across the window's start or at its newest end. So the next request
// nearly always finds both of its edges in the head, and reads nothing else.
//
// Heads and pages are bytes to a store, which only keeps and returns them.

namespace tael::decision {

// A window's key is a digest of this length, its series, and then the code of its SummaryKind
// unless that is zero. So all the windows of one entity, such as a card, lie together.
constexpr size_t kKeyDigestBytes = 12;
inline std::string_view entity_in_key(std::string_view key) {
  return key.substr(0, kKeyDigestBytes);
}
// Nothing for the key of a graph's edges or nodes.
std::optional<int64_t> series_in_key(std::string_view key);
SummaryKind kind_in_key(std::string_view key);

// What is thrown for a page that a store no longer has, as when another writer has saved the
// timeline since this copy of its head was read.
struct PageGone : Error {
  PageGone() : Error(ErrorCode::Unavailable, "a page of a window's events is missing") {}
};

// Where the parts of timelines are that their heads do not hold.
class TimelineSource {
 public:
  virtual ~TimelineSource() = default;

  virtual std::optional<std::string> page(std::string_view key, int64_t number) = 0;

  // Distinct values cannot be summarised. So a store has an index of a busy key's values, each with
  // the events that had it, and counts them by the time at which each was last seen. These two ask
  // it about the events within a span.
  virtual int64_t count_values(std::string_view key, TimeSpan span,
                               std::span<const double> except) = 0;
  virtual bool has_value(std::string_view key, TimeSpan span, double value,
                         std::span<const Position> except) = 0;
};

// What a store must do, all at once, to keep a timeline.
struct TimelineChanges {
  struct Page {
    int64_t number = 0;
    int64_t expires = 0;
    std::string bytes;
  };

  Page head;  // Its bytes are empty if no event is left.
  int64_t latest_time = 0;
  std::vector<Page> written;
  std::vector<int64_t> retired;

  // For the index of values. It may forget what came before `lost_until`.
  std::vector<Event> indexed;
  std::vector<Event> unindexed;
  int64_t lost_until = INT64_MIN;
};

// One thread at a time. Whatever may open a page may throw PageGone.
class Timeline {
 public:
  Timeline() = default;
  // The source must outlive it. `head` is empty for a key that has none.
  Timeline(std::string key, TimelineSource& source, std::string_view head = {});

  SummaryKind kind() const { return kind_; }
  bool is_empty() const { return events_.empty() && pages_.empty(); }
  bool has_had_pages() const { return next_page_ != 0; }
  bool indexes_values() const { return kind_.holds == SummaryKind::Values && has_had_pages(); }
  // Events before this time may have expired.
  int64_t lost_until() const { return lost_until_; }
  // Drops what has expired by this second, now and as pages are opened.
  void expire(int64_t second);

  // An event that it has already keeps its value.
  void add(Event event);
  // Null if there is none. It lasts until the next call.
  const Event* find(Position position);
  bool remove(Position position);

  Summary summarise(TimeSpan span);
  // The latest time of an event within the span.
  std::optional<int64_t> latest_time(TimeSpan span);
  // Up to `count`, oldest first.
  std::vector<Event> latest_events(TimeSpan span, size_t count);
  // These two are for a series of SummaryKind::Values.
  int64_t count_values(TimeSpan span, std::optional<double> also);
  bool has_value(TimeSpan span, double value);

  // Visits the events from a position on, in order, until `visit` returns false.
  void scan(Position from, FunctionRef<bool(const Event&)> visit) const;

  // Since it was read or saved.
  int64_t events_added() const { return events_added_; }
  int64_t pages_opened() const { return std::ssize(retired_); }

  // The times at which windows have lately begun. save() packs nothing across them.
  const std::vector<int64_t>& edges() const { return edges_; }
  void open_edge(int64_t time);

  // The store must carry the changes out before the timeline is used again.
  TimelineChanges save();

 private:
  struct Page {
    Position first;  // No later than its first event, and later than all events before it.
    int64_t number = 0;
    int level = 1;  // It holds events, and pages of lower levels.
    int64_t expires = 0;
    Summary summary;
  };
  using Piece = std::variant<Event, Page>;
  class Packing;
  // The last count of a busy key's values. The next is of nearly the same span, so it is cheaper to
  // correct this one than to ask the index.
  struct Tally {
    TimeSpan span;
    int64_t count = 0;
    std::optional<double> asked;  // The value that was to be counted with those.
    bool is_asked_new = false;
  };

  // timeline_format.cc has these three.
  std::string pack_head(std::span<const Piece> pieces) const;
  std::string pack_pieces(std::span<const Piece> pieces) const;
  void unpack_pieces(Unpacker& unpacker, std::vector<Event>& events,
                     std::vector<Page>& pages) const;

  void read_page(const Page& page, std::vector<Event>& events, std::vector<Page>& pages) const;
  void open(size_t page);
  void open_at(int64_t time);
  void open_at(Position position);
  std::vector<Event>::iterator place_of(Position position);
  std::span<const Event> events_in(TimeSpan span);
  // Those that begin within it.
  std::span<const Page> pages_in(TimeSpan span) const;
  bool scan(std::span<const Event> events, std::span<const Page> pages, Position from,
            FunctionRef<bool(const Event&)> visit) const;

  // timeline_values.cc has these.
  std::vector<Position> unindexed_positions() const;
  int64_t count_afresh(TimeSpan span, std::optional<double> also);
  // False if the spans are too far apart.
  bool slide(Tally& tally, TimeSpan span);
  void add_to_tally(const Event& event);

  std::string key_;
  SummaryKind kind_;
  TimelineSource* source_ = nullptr;

  // The head. No event lies within a page's stretch of time and ids.
  std::vector<Event> events_;
  std::vector<Page> pages_;
  std::vector<int64_t> edges_;
  int64_t next_page_ = 0;  // Zero until it has had one.
  int64_t lost_until_ = INT64_MIN;

  int64_t expired_by_ = INT64_MIN;
  bool has_new_edges_ = false;
  int64_t events_added_ = 0;
  std::vector<int64_t> retired_;
  std::vector<Event> indexed_;  // These two are what the index of values has yet to be told.
  std::vector<Event> unindexed_;
  std::optional<Tally> tally_;
  bool has_counted_ = false;
};

}  // namespace tael::decision
