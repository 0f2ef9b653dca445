#pragma once

#include <vector>

#include "explain/trees/background.h"

namespace tael::tree_shap {

// A reference group, as one bit for each of its rows and each condition.
class GroupBackground final : public Background {
 public:
  // `rows` has `row_count` rows of the forest's columns.
  GroupBackground(const Conditions& conditions, std::span<const double> rows, int64_t row_count,
                  int32_t widest_path);

  double reach(const Path& path) const override;
  void fill_chances(const Path& path, std::span<double> chances) const override;
  void add_values(const Path& path, const uint8_t* truths, PathScratch& scratch,
                  double* sums) const override;
  PathScratch make_scratch() const override;

 private:
  // Of the 64 rows in this word, those that there are, and those that meet a demand.
  uint64_t all_rows(int64_t word) const;
  uint64_t meeting(const Demand& demand, int64_t word) const {
    const uint64_t bits = bits_[demand.literal.condition() * words_ + word];
    return demand.literal.negated() ? ~bits : bits;
  }

  void add_values_against(uint64_t rows, int64_t word, const Path& path, PathScratch& scratch,
                          double* sums) const;
  double weight(size_t before, size_t after) const {
    return weights_[before * widest_path_ + after];
  }

  int64_t row_count_;
  int64_t words_;
  int32_t widest_path_;
  std::vector<uint64_t> bits_;
  std::vector<double> weights_;  // order_weight, over the number of rows.
};

}  // namespace tael::tree_shap
