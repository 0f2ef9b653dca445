#pragma once

#include "import/hybrid/hybrid.h"

// A text model is a network with its tokenizer. This folder reads the tokenizer's files into the
// steps of src/text, and makes those an operator of the graph. The model then takes strings, in a
// table or a request alike.

namespace tael {

// Puts a tokenizer before the network that a description names, as docs/reference/text.md defines
// it. Their files are in the folder of `path`, the description's own.
Graph import_text_model(const Element& description, const std::string& path,
                        const ImportOptions& options, LoadPart load);

}  // namespace tael
