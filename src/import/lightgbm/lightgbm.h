#pragma once

#include <string_view>

#include "import/options.h"
#include "ir/graph.h"

namespace tael {

bool is_lightgbm(std::string_view text);

// Reads the text that Booster.save_model writes.
Graph import_lightgbm(std::string_view text, const ImportOptions& options);

}  // namespace tael
