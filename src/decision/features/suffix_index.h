#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

namespace tael::decision {

// Summarises every suffix of a growing sequence of numbers, in logarithmic time. A sliding window
// is such a suffix. Its distinct values are those whose last occurrence lies in it, and its
// extremes are among the numbers that no later one has outdone.
class SuffixIndex {
 public:
  int64_t size() const { return std::ssize(last_counts_); }
  void append(double value);

  // Each is of the numbers from this position on.
  int64_t distinct_from(int64_t first) const { return count_before(size()) - count_before(first); }
  bool has_from(int64_t first, double value) const;
  // The greatest if `sign` is 1, and the least if it is -1. Of equal ones, the earliest.
  std::optional<double> extreme_from(int64_t first, double sign) const;

 private:
  struct Standing {
    int64_t position = 0;
    double value = 0;
  };

  // The last occurrences that lie before this position.
  int64_t count_before(int64_t end) const;

  std::unordered_map<double, int64_t> last_positions_;
  std::vector<int32_t> last_counts_;  // A Fenwick tree, with a 1 at each last occurrence.
  std::vector<Standing> greatest_;    // Descending.
  std::vector<Standing> least_;       // Ascending.
};

}  // namespace tael::decision
