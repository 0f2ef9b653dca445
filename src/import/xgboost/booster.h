#pragma once

#include <vector>

#include "import/document/document.h"
#include "import/xgboost/version.h"
#include "ir/forest.h"
#include "ir/graph.h"

namespace tael::xgboost {

// The object that holds the trees or the linear weights.
Element booster_model(const Element& learner);

// Fills a forest that has its features and initial margins, and says in `facts` which rounds of an
// early-stopped model it took.
void read_booster(const Element& learner, const Version& version, bool all_rounds, Forest& forest,
                  std::vector<Fact>& facts);

}  // namespace tael::xgboost
