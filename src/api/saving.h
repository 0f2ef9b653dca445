#pragma once

#include <string>

#include "ir/graph.h"

namespace tael {

// Writes an engine file, with the caches that make it quick to load.
void save_engine(Graph graph, const std::string& path);

// Throws if a file is there that is neither empty nor an engine file, such as the model's source.
void refuse_to_replace_other_files(const std::string& path);

}  // namespace tael
