#pragma once

#include <string>

#include "base/files_read.h"

namespace tael {

// Throws if writing `output` would replace the file `input`, under any name. "-" is standard input.
void refuse_to_overwrite(const std::string& input, const std::string& output);
// Likewise for each of them, as a model or a decision may be made of many files.
void refuse_to_overwrite(const FilesRead& inputs, const std::string& output);

// Throws if two outputs are one file. An empty one is not written.
void refuse_same_output(const std::string& first, const std::string& second);

}  // namespace tael
