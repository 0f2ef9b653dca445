#pragma once

#include <vector>

#include "import/document/document.h"
#include "import/xgboost/version.h"
#include "ir/graph.h"

namespace tael::xgboost {

// The features' names and, from XGBoost 3.1, those of their categories. Says in `facts` if the file
// has lost some, or may have.
std::vector<Column> read_columns(const Element& learner, const Version& version,
                                 int32_t feature_count, std::vector<Fact>& facts);

}  // namespace tael::xgboost
