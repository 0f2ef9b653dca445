#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "decision/features/suffix_index.h"

namespace tael::decision {

// A sum in billionths. It is exact, so it depends on neither order nor history.
class ExactSum {
 public:
  // For each term. It leaves room for a hundred billion of them.
  static constexpr double kLargest = 1e18;

  ExactSum() = default;
  explicit ExactSum(double number);

  ExactSum operator+(ExactSum other) const { return of_units(units_ + other.units_); }
  ExactSum operator-(ExactSum other) const { return of_units(units_ - other.units_); }
  double divided_by(double divisor = 1) const;

 private:
  __extension__ using Units = __int128;

  static ExactSum of_units(Units units) {
    ExactSum sum;
    sum.units_ = units;
    return sum;
  }

  Units units_ = 0;
};

struct Event {
  int64_t time = 0;
  uint64_t id = 0;  // A digest. With the time, it tells one event from another.
  double value = 0;
};

// One key's events in order of time, with running totals, so that a busy key's count, sum and mean
// cost no more than a quiet one's. A long list that is asked for its distinct values or its
// extremes keeps an index for those too, from its next event on.
class EventList {
 public:
  // Does nothing if it has the event already.
  void add(const Event& event);
  void remove(int64_t time, uint64_t id);
  bool has(int64_t time, uint64_t id) const;
  void drop_before(int64_t time);
  void clear() { *this = {}; }

  std::span<const Event> all() const { return events_; }
  // Both ends count.
  std::span<const Event> between(int64_t first, int64_t last) const;
  // Of a span that between() gave.
  ExactSum sum(std::span<const Event> part) const;
  // Likewise, with one more value if `also` has one. `sign` is 1 for the greatest, and -1 for the
  // least.
  int64_t distinct(std::span<const Event> part, std::optional<double> also) const;
  std::optional<double> extreme(std::span<const Event> part, std::optional<double> also,
                                double sign) const;

 private:
  // Readers set it, and may do so while another thread copies the list.
  struct Wish {
    Wish() = default;
    Wish(const Wish& other) : is_made(other.is_made.load()) {}
    Wish& operator=(const Wish& other) {
      is_made = other.is_made.load();
      return *this;
    }
    mutable std::atomic<bool> is_made = false;
  };

  // Takes from the start of `part` the events that the index covers, and gives the position in the
  // index of the first. If the index is of no use, that is its end.
  int64_t take_indexed(std::span<const Event>& part) const;
  void update_index(size_t changed);
  size_t place_of(int64_t time, uint64_t id) const;
  void total_from(size_t index);

  std::vector<Event> events_;
  std::vector<ExactSum> totals_{ExactSum()};  // Before each event, and after the last.

  // It covers a first part of the events, and before those some that have been dropped.
  SuffixIndex index_;
  int64_t dropped_from_index_ = 0;
  Wish wants_index_;
};

}  // namespace tael::decision
