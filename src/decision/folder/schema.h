#pragma once

#include <string_view>

namespace tael::decision {

// The JSON Schema of decision.yaml, for editors: the text of decision.schema.json. It knows the
// settings and their forms, and leaves names and expressions to load_decision.
std::string_view folder_schema();

}  // namespace tael::decision
