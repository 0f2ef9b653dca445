#include "explain/trees/group_background.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/arithmetic.h"
#include "explain/trees/group_solver.h"

namespace tael::tree_shap {

GroupBackground::GroupBackground(const Conditions& conditions, std::span<const double> rows,
                                 int64_t row_count)
    : row_count_(row_count), words_(ceil_div(row_count, 64)), bits_(conditions.size() * words_) {
  const size_t columns = rows.size() / row_count;
  std::vector<uint8_t> truths(conditions.size());
  std::vector<uint64_t> gathered(conditions.size());
  for (int64_t row = 0; row < row_count; ++row) {
    conditions.evaluate(rows.subspan(row * columns, columns), truths.data());
    for (size_t i = 0; i < truths.size(); ++i) gathered[i] |= uint64_t{truths[i]} << row % 64;
    if (row % 64 != 63 && row + 1 != row_count) continue;
    for (size_t i = 0; i < truths.size(); ++i)
      bits_[i * words_ + row / 64] = std::exchange(gathered[i], 0);
  }
}

double GroupBackground::reach(const Path& path) const {
  int64_t count = 0;
  for (int64_t word = 0; word < words_; ++word) {
    uint64_t rows = all_rows(word);
    for (const Demand& demand : path.demands) rows &= meeting(demand.literal, word);
    count += std::popcount(rows);
  }
  return static_cast<double>(count) / row_count_;
}

void GroupBackground::fill_chances(const Path& path, std::span<double> chances) const {
  // By the set of demands that they meet, which is the complement of an index of `chances`.
  std::array<uint64_t, size_t{1} << kMostSteps> rows;
  std::array<int64_t, size_t{1} << kMostSteps> counts;
  std::fill_n(counts.begin(), chances.size(), 0);
  for (int64_t word = 0; word < words_; ++word) {
    rows[0] = all_rows(word);
    for (size_t i = 0; i < path.demands.size(); ++i) {
      const uint64_t meet = meeting(path.demands[i].literal, word);
      const size_t bit = size_t{1} << i;
      for (size_t set = 0; set < bit; ++set) rows[set | bit] = rows[set] & meet;
    }
    for (size_t set = 0; set < chances.size(); ++set) counts[set] += std::popcount(rows[set]);
  }
  for (size_t set = 0; set < chances.size(); ++set)
    chances[set] = static_cast<double>(counts[chances.size() - 1 - set]) / row_count_;
}

std::unique_ptr<const PathSolver> GroupBackground::make_solver(PathList paths,
                                                               int32_t players) const {
  return std::make_unique<GroupSolver>(*this, paths, players);
}

}  // namespace tael::tree_shap
