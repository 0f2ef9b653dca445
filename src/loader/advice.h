#pragma once

#include <string_view>

#include "import/document/document.h"

// What to tell someone who gave a file that is not a model that Tael reads.

namespace tael {

// Throws, and where the kind of file is known, says how to get a model from it.
[[noreturn]] void refuse_file(std::string_view bytes);

// Throws for a document that a tree library writes, but that is not its model.
void refuse_lookalike(const Element& root);

// Throws with the list of formats.
[[noreturn]] void refuse_unknown(std::string_view finding);

}  // namespace tael
