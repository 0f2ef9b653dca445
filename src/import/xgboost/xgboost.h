#pragma once

#include "import/document/document.h"
#include "import/options.h"
#include "ir/graph.h"

// XGBoost's model becomes a forest whose raw score has the library's own bits. To that end the
// leaves are added in its order and in float32. Its releases differ in such details, so the
// importer goes by the one that wrote the file.

namespace tael {

// Reads what Booster.save_model writes, as JSON or UBJSON. Where versions of XGBoost differ, the
// graph follows the one that wrote the file.
Graph import_xgboost(const Element& root, const ImportOptions& options);

// The same for the binary format of XGBoost 0.x to 3.0.
bool is_old_xgboost(std::string_view bytes);
Graph import_old_xgboost(std::string_view bytes, const ImportOptions& options);

}  // namespace tael
