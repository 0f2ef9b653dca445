#pragma once

#include <string>

#include "base/buffer.h"
#include "import/hybrid/hybrid.h"
#include "import/options.h"
#include "ir/graph.h"

namespace tael {

struct ModelFile {
  std::string path;
  Buffer bytes;        // Text is UTF-8, with no byte order mark.
  LoadPart load_part;  // For a model that is made of other files.
};

// Gives the file to the importer of its format. Throws for an option that the format has no use
// for, and, with advice, for a file in no format that Tael reads.
Graph import_model(const ModelFile& file, const ImportOptions& options);

}  // namespace tael
