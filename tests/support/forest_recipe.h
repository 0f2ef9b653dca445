#pragma once

#include <cstdint>
#include <vector>

#include "ir/forest.h"

namespace tael {

// The shape of a random forest, with a knob for each thing that the CPU's layouts depend on.
struct ForestRecipe {
  const char* name;
  int trees = 70;
  int most_leaves = 40;  // The first tree has this many, and the others anything from 1.
  double chain = 0;      // How often the newest leaf is the one split, which makes trees deep.
  int features = 7;
  int thresholds = 40;  // To choose from on each feature.
  int categories = 0;   // If any, odd features have Members nodes too.
  int outputs = 1;
  int leaf_width = 1;
  bool linear = false;
  bool covers = true;
  Aggregate aggregate = Aggregate::Sum;
  CategoryRule rule = CategoryRule::Exact;
  double zero_band = 0;
};

Forest grow_forest(const ForestRecipe& recipe, DType sum_type, uint64_t seed);

// Rows whose values are on the forest's thresholds and categories, next to them, or special.
template <class X>
std::vector<X> awkward_rows(const Forest& forest, int rows, uint64_t seed);

}  // namespace tael
