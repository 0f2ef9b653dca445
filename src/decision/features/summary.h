#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "decision/features/exact_sums.h"

namespace tael::decision {

// Both ends count.
struct TimeSpan {
  int64_t first = 0;
  int64_t last = 0;

  bool holds(int64_t time) const { return first <= time && time <= last; }
};

// An event's time and a digest of its id, which tell it from all others of its key.
using Position = std::pair<int64_t, uint64_t>;

// What a series keeps of an event.
struct Event {
  static constexpr int64_t kNeverExpires = int64_t{1} << 40;

  int64_t time = 0;
  uint64_t id = 0;
  double value = 0;
  std::string text;     // In place of a number, for a series that keeps the order of its events.
  int64_t arrival = 0;  // It orders events of one time. Zero where nothing needs that.
  int64_t expires = kNeverExpires;  // In seconds.
  std::optional<int64_t> customer;
  bool came_twice = false;  // With two times of arrival, so that neither sender may take it back.

  Position position() const { return {time, id}; }
  bool precedes(const Event& other) const {
    return std::tie(time, arrival, id) < std::tie(other.time, other.arrival, other.id);
  }
};

// What the summaries of a series hold, beside a count. It is a part of the series' keys, so that
// whatever stores events can summarise them without knowing the decision.
struct SummaryKind {
  enum Holds : uint8_t {
    Totals,  // The sum, the sum of squares, the least and the greatest.
    Values,  // Nothing: the distinct values are in an index of their own.
    Ends,    // The first event and the last.
    Decayed,
  };

  Holds holds = Totals;
  int64_t half_life = 0;

  // Zero for Totals.
  int64_t code() const { return holds == Decayed ? half_life : -int64_t{holds}; }
  static SummaryKind of_code(int64_t code) {
    return code > 0 ? SummaryKind{Decayed, code} : SummaryKind{static_cast<Holds>(-code)};
  }
};

// All that windows ask of some events. Merging summaries gives exactly the summary of all their
// events, in whatever order and groups.
struct Summary {
  int64_t count = 0;
  int64_t latest_time = INT64_MIN;

  ExactSum sum;
  Int256 squares;
  double least = INFINITY;
  double greatest = -INFINITY;

  DecayedSums decayed;

  Event first;
  Event last;

  void add(const Event& event, SummaryKind kind);
  void merge(const Summary& other, SummaryKind kind);

 private:
  void offer_ends(const Event& earliest, const Event& latest);
};

}  // namespace tael::decision
