#include "decision/features/key_history.h"

#include <algorithm>
#include <bit>

#include "decision/features/memory_timelines.h"
#include "decision/features/sequence.h"

namespace tael::decision {
namespace {

constexpr uint64_t kImpossibleBits = 0x7ff8'0000'0000'0bad;

double as_result(const Value& value) {
  if (!value.is_present()) return NAN;
  return value.type() == Type::Bool ? static_cast<double>(value.boolean()) : value.number();
}

}  // namespace

double KeyHistory::impossible() { return std::bit_cast<double>(kImpossibleBits); }

bool KeyHistory::is_impossible(double value) {
  return std::bit_cast<uint64_t>(value) == kImpossibleBits;
}

void KeyHistory::start(std::span<const Row> rows, std::span<const double> values,
                       std::vector<std::string>& texts) {
  rows_ = rows;
  values_ = values;
  texts_ = &texts;
  times_.clear();
  sums_.clear();
  are_in_order_ = true;
  int64_t latest = INT64_MIN;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!rows[i].is_request && std::isnan(values[i])) continue;
    are_in_order_ &= !rows[i].is_repeat && std::exchange(latest, rows[i].time) <= rows[i].time;
  }
}

double KeyHistory::keep_text(std::string text) {
  texts_->push_back(std::move(text));
  return static_cast<double>(texts_->size() - 1);
}

void KeyHistory::compute(const Window& window, SummaryKind kind, std::span<const int64_t> starts,
                         std::span<const double> sought, std::span<double> results) {
  if (!are_in_order_ || !window.is_fixed()) return replay(window, kind, starts, sought, results);
  switch (window.aggregate) {
    case Aggregate::Min:
    case Aggregate::Max: return slide_extreme(window, results);
    case Aggregate::Distinct:
    case Aggregate::SeenBefore: return slide_values(window, sought, results);
    case Aggregate::First:
    case Aggregate::Last: return slide_ends(window, results);
    case Aggregate::Sequence: return slide_sequence(window, results);
    case Aggregate::Stddev: return slide_totals(window, results);
    default:
      return window.half_life != 0 ? slide_totals(window, results)
                                   : subtract_totals(window, results);
  }
}

// Each event enters the window once and leaves it once, both in order.
template <class Enter, class Leave, class Read>
void KeyHistory::slide(const Window& window, std::span<double> results, Enter enter, Leave leave,
                       Read read) {
  const bool counts_itself = window.includes_current && !window.sought;
  for (size_t row = 0, oldest = 0; row < rows_.size(); ++row) {
    const bool adds = !std::isnan(values_[row]);
    if (adds && counts_itself) enter(row);
    if (rows_[row].is_request) {
      for (const int64_t start = window.fixed_start(rows_[row].time); oldest < row; ++oldest) {
        if (std::isnan(values_[oldest])) continue;
        if (rows_[oldest].time >= start) break;
        leave(oldest);
      }
      results[row] = read(row);
    }
    if (adds && !counts_itself) enter(row);
  }
}

// A count or a sum is the difference of two running totals.
void KeyHistory::subtract_totals(const Window& window, std::span<double> results) {
  if (times_.empty()) {
    ExactSum sum;
    for (size_t row = 0; row < rows_.size(); ++row) {
      if (std::isnan(values_[row])) continue;
      times_.push_back(rows_[row].time);
      sums_.push_back(sum);
      if (values_[row] != 0) sum += ExactSum(values_[row]);
    }
    times_.push_back(INT64_MAX);
    sums_.push_back(sum);
  }
  Summary summary;
  for (size_t row = 0, first = 0, added = 0; row < rows_.size(); ++row) {
    const size_t earlier = std::exchange(added, added + (std::isnan(values_[row]) ? 0 : 1));
    if (!rows_[row].is_request) continue;
    const int64_t start = window.fixed_start(rows_[row].time);
    // Up to three events usually leave, and a branch could not predict how many.
    for (int step = 0; step < 3; ++step) first += times_[first] < start ? 1 : 0;
    while (times_[first] < start) ++first;
    const size_t end = window.includes_current ? added : earlier;
    summary.count = static_cast<int64_t>(end - first);
    if (window.aggregate == Aggregate::Count) {
      results[row] = static_cast<double>(summary.count);
      continue;
    }
    (summary.sum = sums_[end]) -= sums_[first];
    if (end > 0) summary.latest_time = times_[end - 1];
    results[row] = as_result(window.value_of(summary, rows_[row].time));
  }
}

void KeyHistory::slide_totals(const Window& window, std::span<double> results) {
  Summary summary;
  const auto change = [&](size_t row, int sign) {
    summary.count += sign;
    const ExactSum term(values_[row]);
    sign > 0 ? summary.sum += term : summary.sum -= term;
    if (window.half_life != 0) summary.decayed.add(rows_[row].time, term, window.half_life, sign);
    if (window.aggregate == Aggregate::Stddev)
      summary.squares += Int256::product(sign * term.units(), term.units());
  };
  slide(
      window, results, [&](size_t row) { change(row, 1); }, [&](size_t row) { change(row, -1); },
      [&](size_t row) { return as_result(window.value_of(summary, rows_[row].time)); });
}

// The queue has the rows that no later one beats, so its first is the extreme.
void KeyHistory::slide_extreme(const Window& window, std::span<double> results) {
  const double sign = window.aggregate == Aggregate::Max ? 1 : -1;
  queue_.clear();
  size_t first = 0;
  const auto enter = [&](size_t row) {
    while (queue_.size() > first && sign * values_[queue_.back()] <= sign * values_[row])
      queue_.pop_back();
    queue_.push_back(row);
  };
  slide(
      window, results, enter, [&](size_t row) { first += queue_[first] == row ? 1 : 0; },
      [&](size_t /*row*/) -> double {
        return first < queue_.size() ? values_[queue_[first]] : NAN;
      });
}

void KeyHistory::slide_values(const Window& window, std::span<const double> sought,
                              std::span<double> results) {
  // Clearing takes time for each bucket that an earlier, busier key needed.
  if (counts_.bucket_count() > 8 * rows_.size()) counts_ = decltype(counts_)();
  counts_.clear();
  const auto leave = [&](size_t row) {
    if (const auto found = counts_.find(values_[row]); --found->second == 0) counts_.erase(found);
  };
  const auto read = [&](size_t row) -> double {
    if (!window.sought) return static_cast<double>(counts_.size());
    return std::isnan(sought[row]) ? NAN : static_cast<double>(counts_.contains(sought[row]));
  };
  slide(window, results, [&](size_t row) { ++counts_[values_[row]]; }, leave, read);
}

void KeyHistory::slide_ends(const Window& window, std::span<double> results) {
  queue_.clear();
  size_t first = 0;
  const auto read = [&](size_t /*row*/) -> double {
    if (first == queue_.size()) return NAN;
    return values_[window.aggregate == Aggregate::First ? queue_[first] : queue_.back()] + 0.0;
  };
  slide(
      window, results, [&](size_t row) { queue_.push_back(row); }, [&](size_t /*row*/) { ++first; },
      read);
}

void KeyHistory::slide_sequence(const Window& window, std::span<double> results) {
  std::vector<Event> events;
  size_t first = 0;
  const auto enter = [&](size_t row) {
    events.push_back(
        {.time = rows_[row].time, .text = (*texts_)[static_cast<size_t>(values_[row])]});
  };
  const auto read = [&](size_t row) {
    const size_t count = std::min<size_t>(events.size() - first, window.sequence->events);
    return keep_text(sequence_as_text(window, std::span(events).last(count), rows_[row].time));
  };
  slide(window, results, enter, [&](size_t /*row*/) { ++first; }, read);
}

// As a server would have met them, one by one.
void KeyHistory::replay(const Window& window, SummaryKind kind, std::span<const int64_t> starts,
                        std::span<const double> sought, std::span<double> results) {
  std::string key(kKeyDigestBytes + sizeof(int64_t), '\0');
  Packer(key).word(kind.code());
  MemoryTimelines timelines;
  Timeline& events = timelines.at(key);
  Window of_numbers = window;
  of_numbers.type = Type::Number;
  std::string text;
  for (size_t i = 0; i < rows_.size(); ++i) {
    const Row& row = rows_[i];
    Event event{
        .time = row.time, .id = row.id, .value = values_[i], .arrival = static_cast<int64_t>(i)};
    if (window.sequence && !std::isnan(event.value))
      event.text = (*texts_)[static_cast<size_t>(event.value)];
    const int64_t start = window.is_fixed() ? window.fixed_start(row.time) : starts[i];
    if (row.is_request && start == kNoStart) {
      results[i] = impossible();
    } else if (row.is_request) {
      std::optional<Timeline> others;
      if (row.is_repeat) others.emplace(events).remove(event.position());
      const Event own{.value = window.sought ? sought[i] : values_[i], .text = event.text};
      const Value value = of_numbers.compute(others ? *others : events, {start, row.time},
                                             std::isnan(own.value) ? nullptr : &own, text);
      results[i] = window.sequence ? keep_text(text) : as_result(value);
    }
    if (!std::isnan(event.value)) timelines.add(key, event);
  }
}

}  // namespace tael::decision
