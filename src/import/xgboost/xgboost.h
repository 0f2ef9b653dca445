#pragma once

#include "import/document/document.h"
#include "import/options.h"
#include "ir/graph.h"

namespace tael {

// Reads what Booster.save_model writes, as JSON or UBJSON. Where versions of XGBoost differ, the
// graph follows the one that wrote the file.
Graph import_xgboost(const Element& root, const ImportOptions& options);

}  // namespace tael
