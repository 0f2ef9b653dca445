#pragma once

#include "import/hybrid/hybrid.h"

namespace tael {

// Puts vocabularies before the network that a description names, as docs/reference/vocabularies.md
// defines it. The files are in the folder of `path`, the description's own.
Graph import_vocabulary(const Element& description, const std::string& path,
                        const ImportOptions& options, LoadPart load);

}  // namespace tael
