#pragma once

#include <string>

#include "import/options.h"
#include "ir/graph.h"

namespace tael {

// Reads a model file or an engine file, told apart by content, as a canonical graph. Every error
// names the file.
Graph load_graph(const std::string& path, const ImportOptions& options = {});

// The same from memory, which must not change while the graph lives. A model that is made of
// several files is refused.
Graph load_graph(const Buffer& bytes, const ImportOptions& options = {});

}  // namespace tael
