#pragma once

#include <string_view>

#include "import/options.h"
#include "ir/graph.h"

// LightGBM saves a model as lines of text, with a block for each tree. Its inputs are float64, and
// the graph keeps them so, as a row that lies near a threshold would otherwise change sides.
// columns.h works out which columns had pandas' categories, which the file does not say.

namespace tael {

bool is_lightgbm(std::string_view text);

// Reads the text that Booster.save_model writes.
Graph import_lightgbm(std::string_view text, const ImportOptions& options);

}  // namespace tael
