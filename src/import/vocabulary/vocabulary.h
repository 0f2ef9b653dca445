#pragma once

#include "import/hybrid/hybrid.h"

// A network with embedding tables takes row numbers, and its callers have names and ids. A
// vocabulary is the list that leads from one to the other. It becomes a look-up in the graph, so
// that it travels in the engine file with the weights that it belongs to.

namespace tael {

// Puts vocabularies before the network that a description names, as docs/reference/vocabularies.md
// defines it. The files are in the folder of `path`, the description's own.
Graph import_vocabulary(const Element& description, const std::string& path,
                        const ImportOptions& options, LoadPart load);

}  // namespace tael
