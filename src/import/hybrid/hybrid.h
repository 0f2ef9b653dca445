#pragma once

#include <string>

#include "base/function_ref.h"
#include "import/document/document.h"
#include "import/options.h"
#include "ir/graph.h"

// A hybrid is a forest whose leaves or margin feed a network. Each part is loaded as it would be
// alone, and both are then copied into one graph, so that a call runs them together and one engine
// file holds them.

namespace tael {

// Gives the canonical graph of a model file.
using LoadPart = FunctionRef<Graph(const std::string& path, const ImportOptions& options)>;

// Joins the forest and the network that a description names, as docs/reference/hybrids.md defines
// it. Their files are in the folder of `path`, the description's own.
Graph import_hybrid(const Element& description, const std::string& path,
                    const ImportOptions& options, LoadPart load);

}  // namespace tael
