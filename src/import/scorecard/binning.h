#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "import/scorecard/points_table.h"

namespace tael::scorecard {

// Which of a variable's bins, by its place among them, takes each value.
struct Binning {
  struct Range {
    double low = 0;
    double high = 0;
    std::optional<int32_t> bin;  // None around a cut point that was rounded, or beyond the ends.
  };

  std::optional<int32_t> missing;
  std::map<double, int32_t> values;  // Single numbers, which come before the ranges.
  std::vector<Range> ranges;         // None, or from -inf to inf without a gap.

  // A variable of text has no ranges, and its values are places in this list.
  std::vector<std::string> categories;
  // The bin of any other text, if it has one. The categories then ascend, and the empty one is for
  // a missing value.
  std::optional<int32_t> unlisted;

  // It has optbinning's bin "Special", and the table gives neither its codes nor its count.
  bool may_have_special_codes = false;
};

// Whether the variable has optbinning's bins, of which one is always called "Missing".
bool is_from_optbinning(const Variable& variable);

// Throws InvalidModel for a gap or an overlap.
Binning read_binning(const Variable& variable);

}  // namespace tael::scorecard
