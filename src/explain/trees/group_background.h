#pragma once

#include <algorithm>
#include <vector>

#include "explain/trees/background.h"

namespace tael::tree_shap {

// A reference group, as one bit for each of its rows and each condition.
class GroupBackground final : public Background {
 public:
  // `rows` has `row_count` rows of the forest's columns.
  GroupBackground(const Conditions& conditions, std::span<const double> rows, int64_t row_count);

  double reach(const Path& path) const override;
  void fill_chances(const Path& path, std::span<double> chances) const override;
  std::unique_ptr<const PathSolver> make_solver(PathList paths, int32_t players) const override;

  int64_t row_count() const { return row_count_; }
  int64_t words() const { return words_; }
  // Of the 64 rows in this word, those that there are, and those that meet a demand.
  uint64_t all_rows(int64_t word) const {
    return ~uint64_t{0} >> std::max<int64_t>(0, 64 * (word + 1) - row_count_);
  }
  uint64_t meeting(Literal literal, int64_t word) const {
    return bits_[literal.condition() * words_ + word] ^ -uint64_t{literal.negated()};
  }

 private:
  int64_t row_count_;
  int64_t words_;
  std::vector<uint64_t> bits_;
};

}  // namespace tael::tree_shap
