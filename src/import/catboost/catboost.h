#pragma once

#include "import/document/document.h"
#include "ir/graph.h"

// CatBoost's trees become an ordinary forest. Its splits on categories do not test the category
// itself, but a hash of it, or a statistic that training gathered for that hash (ctr.h). Those are
// computed by operators before the forest.

namespace tael {

// Reads what save_model(format="json") writes. The graph takes the numbers as "features", F32, and
// the categories as "categories", strings; each is there only if the model has such features.
// `info` is its member model_info, if it has one.
Graph import_catboost(const Element& root, const std::optional<Element>& info);

// The same for CatBoost's own binary format.
bool is_cbm(std::string_view bytes);
Graph import_cbm(std::string_view bytes);

}  // namespace tael
