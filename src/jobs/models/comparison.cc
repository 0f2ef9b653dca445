#include "jobs/models/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "base/strings.h"

namespace tael {
namespace {

constexpr size_t kRowsShown = 5;

std::string name_of(const ScoredRow& row) {
  const std::string place = fmt::format("{} {}", row.unit, row.line);
  return row.id.empty() ? place : fmt::format("{} ({})", in_quotes(row.id), place);
}

std::optional<ScoredRow> take_partner(std::multimap<std::string, ScoredRow>& waiting,
                                      const std::string& id) {
  const auto first = waiting.lower_bound(id);
  if (first == waiting.end() || first->first != id) return std::nullopt;
  return std::move(waiting.extract(first).mapped());
}

std::string count_and_names(int64_t count, std::span<const std::string> first) {
  if (count == 0) return "0";
  return fmt::format("{}: {}{}", count, join(first), count > first.size() ? ", ..." : "");
}

std::string count_and_names(const std::multimap<std::string, ScoredRow>& rows) {
  std::vector<std::string> names;
  for (auto row = rows.begin(); row != rows.end() && names.size() < kRowsShown; ++row)
    names.push_back(name_of(row->second));
  return count_and_names(std::ssize(rows), names);
}

}  // namespace

void Comparison::add_ours(ScoredRow row) {
  if (const std::optional<ScoredRow> expected = take_partner(expected_waiting_, row.id))
    compare(row, *expected);
  else
    ours_waiting_.emplace(std::string(row.id), std::move(row));
}

void Comparison::add_expected(ScoredRow row) {
  if (const std::optional<ScoredRow> ours = take_partner(ours_waiting_, row.id))
    compare(*ours, row);
  else
    expected_waiting_.emplace(std::string(row.id), std::move(row));
}

// A float32 that was written in its shortest digits is itself only once it is narrowed again.
bool Comparison::are_same(double ours, double expected) const {
  return ours == expected || (ours_are_float32_ && ours == static_cast<float>(expected));
}

void Comparison::compare(const ScoredRow& ours, const ScoredRow& expected) {
  ++pairs_;
  bool has_nan = false;
  bool is_beyond = false;
  size_t worst = 0;
  double largest = 0;
  for (size_t i = 0; i < ours.scores.size(); ++i) {
    double gap = are_same(ours.scores[i], expected.scores[i])
                     ? 0
                     : std::abs(ours.scores[i] - expected.scores[i]);
    if (std::isnan(gap)) {
      has_nan = true;
      gap = std::numeric_limits<double>::infinity();
    }
    is_beyond |= std::isinf(gap) || gap > tolerance_ * std::max(1.0, std::abs(expected.scores[i]));
    if (cutoff_) (ours.scores[i] >= *cutoff_ ? has_score_from_ : has_score_below_) = true;
    if (gap > largest) std::tie(largest, worst) = std::pair(gap, i);
  }
  with_nan_ += has_nan;
  beyond_tolerance_ += is_beyond;
  if (largest > 0) keep_if_among_worst(ours, expected, worst, largest);
  if (flips(ours, expected) && ++flipped_ <= kRowsShown) first_flipped_.push_back(name_of(ours));
}

void Comparison::keep_if_among_worst(const ScoredRow& ours, const ScoredRow& expected, size_t index,
                                     double size) {
  if (worst_.size() == kRowsShown && size <= worst_.back().size) return;
  const std::string column = ours.scores.size() > 1 ? fmt::format(", score_{}", index) : "";
  const auto place = std::ranges::upper_bound(worst_, size, std::greater(), &Gap::size);
  worst_.insert(place, {name_of(ours) + column, ours.scores[index], expected.scores[index], size});
  if (worst_.size() > kRowsShown) worst_.pop_back();
}

bool Comparison::flips(const ScoredRow& ours, const ScoredRow& expected) const {
  return cutoff_ && !std::ranges::equal(ours.scores, expected.scores, [&](double a, double b) {
           return are_same(a, b) || (a >= *cutoff_) == (b >= *cutoff_);
         });
}

bool Comparison::passed() const {
  return pairs_ > 0 && beyond_tolerance_ == 0 && flipped_ == 0 && ours_waiting_.empty() &&
         expected_waiting_.empty();
}

std::vector<std::pair<std::string, std::string>> Comparison::findings() const {
  std::vector<std::pair<std::string, std::string>> found;
  const auto say = [&](std::string_view topic, const auto& value) {
    found.emplace_back(topic, fmt::format("{}", value));
  };
  say("Rows compared", pairs_);
  say("Largest gap", fmt::format("{:.3g}", worst_.empty() ? 0 : worst_[0].size));
  say("Beyond the tolerance", fmt::format("{} (at {})", beyond_tolerance_, tolerance_));
  if (with_nan_ > 0) say("Missing or NaN", with_nan_);
  if (cutoff_)
    say(fmt::format("Flipped at {}", *cutoff_), count_and_names(flipped_, first_flipped_));
  if (has_score_below_ != has_score_from_)
    say("Warning", fmt::format("every score is {} the cut-off, so it tells little",
                               has_score_below_ ? "below" : "at or above"));
  if (!ours_waiting_.empty()) say("Only in the input", count_and_names(ours_waiting_));
  if (!expected_waiting_.empty()) say("Only in the expected", count_and_names(expected_waiting_));
  return found;
}

std::string Comparison::report() const {
  std::string text;
  for (const auto& [topic, value] : findings()) text += fmt::format("{:<23} {}\n", topic, value);
  if (!worst_.empty()) text += "Worst rows\n";
  for (const Gap& gap : worst_) {
    text += fmt::format("  {}: {:.10g}, expected {:.10g}, gap {:.3g}\n", gap.row, gap.ours,
                        gap.expected, gap.size);
  }
  return text + (passed() ? "PASS\n" : "FAIL\n");
}

}  // namespace tael
