#pragma once

#include "import/hybrid/hybrid.h"

namespace tael {

// Puts a tokenizer before the network that a description names, as docs/reference/text.md defines
// it. Their files are in the folder of `path`, the description's own.
Graph import_text_model(const Element& description, const std::string& path,
                        const ImportOptions& options, LoadPart load);

}  // namespace tael
