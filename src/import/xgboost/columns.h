#pragma once

#include <vector>

#include "import/document/document.h"
#include "ir/schema.h"

namespace tael::xgboost {

// The features' names and, from XGBoost 3.1, those of their categories.
std::vector<Column> read_columns(const Element& learner, int32_t feature_count);

}  // namespace tael::xgboost
