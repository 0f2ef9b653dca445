#include "explain/trees/group_background.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/arithmetic.h"

namespace tael::tree_shap {

GroupBackground::GroupBackground(const Conditions& conditions, std::span<const double> rows,
                                 int64_t row_count, int32_t widest_path)
    : row_count_(row_count),
      words_(ceil_div(row_count, 64)),
      widest_path_(widest_path),
      bits_(conditions.size() * words_),
      weights_(int64_t{widest_path} * widest_path) {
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
  for (int32_t before = 0; before < widest_path; ++before) {
    for (int32_t after = 0; before + after < widest_path; ++after)
      weights_[before * widest_path + after] = order_weight(before, after) / row_count;
  }
}

uint64_t GroupBackground::all_rows(int64_t word) const {
  return ~uint64_t{0} >> std::max<int64_t>(0, 64 * (word + 1) - row_count_);
}

double GroupBackground::reach(const Path& path) const {
  int64_t count = 0;
  for (int64_t word = 0; word < words_; ++word) {
    uint64_t rows = all_rows(word);
    for (const Demand& demand : path.demands) rows &= meeting(demand, word);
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
      const uint64_t meet = meeting(path.demands[i], word);
      const size_t bit = size_t{1} << i;
      for (size_t set = 0; set < bit; ++set) rows[set | bit] = rows[set] & meet;
    }
    for (size_t set = 0; set < chances.size(); ++set) counts[set] += std::popcount(rows[set]);
  }
  for (size_t set = 0; set < chances.size(); ++set)
    chances[set] = static_cast<double>(counts[chances.size() - 1 - set]) / row_count_;
}

void GroupBackground::add_values(const Path& path, const uint8_t* truths, PathScratch& scratch,
                                 double* sums) const {
  // Without branches, which would be unpredictable.
  scratch.met.resize(path.demands.size());
  scratch.unmet.resize(path.demands.size());
  size_t met = 0;
  for (int32_t i = 0; i < std::ssize(path.demands); ++i) {
    scratch.met[met] = scratch.unmet[i - met] = i;
    met += path.demands[i].literal.holds(truths);
  }
  scratch.met.resize(met);
  scratch.unmet.resize(path.demands.size() - met);

  for (int64_t word = 0; word < words_; ++word) {
    // The others cannot bring any coalition to this leaf.
    uint64_t rows = all_rows(word);
    for (const int32_t i : scratch.unmet) rows &= meeting(path.demands[i], word);
    if (rows != 0) add_values_against(rows, word, path, scratch, sums);
  }
}

// Against one row, the leaf pays when the players that only the explained row satisfies have all
// joined, and none of those that only the other satisfies has.
void GroupBackground::add_values_against(uint64_t rows, int64_t word, const Path& path,
                                         PathScratch& scratch, double* sums) const {
  uint64_t* const needing = scratch.words.data();  // The rows that need this many to join.
  needing[0] = rows;
  size_t most = 0;
  for (const int32_t i : scratch.met) {
    const uint64_t meet = meeting(path.demands[i], word);
    needing[++most] = 0;
    for (size_t n = most; n > 0; --n) needing[n] = (needing[n] & meet) | (needing[n - 1] & ~meet);
    needing[0] &= meet;
  }

  const size_t spoilers = scratch.unmet.size();
  double loss = 0;
  for (size_t n = 0; n <= most; ++n) {
    if (needing[n] == 0) continue;
    if (spoilers > 0) loss += std::popcount(needing[n]) * weight(n, spoilers - 1);
    if (n == 0) continue;
    const double gain = path.value * weight(n - 1, spoilers);
    for (const int32_t i : scratch.met) {
      const Demand& demand = path.demands[i];
      sums[demand.player] += gain * std::popcount(needing[n] & ~meeting(demand, word));
    }
  }
  for (const int32_t i : scratch.unmet) sums[path.demands[i].player] -= path.value * loss;
}

PathScratch GroupBackground::make_scratch() const {
  return {.words = std::vector<uint64_t>(widest_path_ + 1),
          .met = std::vector<int32_t>(widest_path_),
          .unmet = std::vector<int32_t>(widest_path_)};
}

}  // namespace tael::tree_shap
