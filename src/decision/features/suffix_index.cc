#include "decision/features/suffix_index.h"

#include <algorithm>

namespace tael::decision {

// Entry i of the tree holds the count from position i & (i + 1) through position i.
void SuffixIndex::append(double value) {
  const int64_t position = size();
  const int64_t covered = count_before(position) - count_before(position & (position + 1));
  last_counts_.push_back(static_cast<int32_t>(covered) + 1);
  if (const auto [last, is_new] = last_positions_.try_emplace(value, position); !is_new) {
    for (int64_t i = last->second; i < size(); i |= i + 1) --last_counts_[i];
    last->second = position;
  }
  while (!greatest_.empty() && greatest_.back().value < value) greatest_.pop_back();
  while (!least_.empty() && least_.back().value > value) least_.pop_back();
  greatest_.push_back({position, value});
  least_.push_back({position, value});
}

int64_t SuffixIndex::count_before(int64_t end) const {
  int64_t count = 0;
  for (; end > 0; end &= end - 1) count += last_counts_[end - 1];
  return count;
}

bool SuffixIndex::has_from(int64_t first, double value) const {
  const auto last = last_positions_.find(value);
  return last != last_positions_.end() && last->second >= first;
}

std::optional<double> SuffixIndex::extreme_from(int64_t first, double sign) const {
  const std::vector<Standing>& standing = sign > 0 ? greatest_ : least_;
  const auto found = std::ranges::lower_bound(standing, first, {}, &Standing::position);
  return found == standing.end() ? std::nullopt : std::optional(found->value);
}

}  // namespace tael::decision
