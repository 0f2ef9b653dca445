#pragma once

#include <string>

#include "ir/graph.h"

namespace tael {

// Writes an engine file, with the caches that make it quick to load.
void save_engine(Graph graph, const std::string& path);

}  // namespace tael
