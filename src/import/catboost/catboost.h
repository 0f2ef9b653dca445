#pragma once

#include "import/document/document.h"
#include "ir/graph.h"

namespace tael {

// Reads what save_model(format="json") writes. The graph takes the numbers as "features", F32, and
// the categories as "categories", strings; each is there only if the model has such features.
Graph import_catboost(const Element& root);

}  // namespace tael
