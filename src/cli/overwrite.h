#pragma once

#include <string>

namespace tael::cli {

// Throws if writing `output` would replace the file `input`, under any name. "-" is standard input.
void refuse_to_overwrite(const std::string& input, const std::string& output);

}  // namespace tael::cli
