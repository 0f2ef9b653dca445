#pragma once

#include <string>
#include <string_view>

#include "import/document/document.h"

// What the JSON files that join a model from other files have in common.

namespace tael::hybrid {

// Throws unless the member `format` is version 1, and `known` (parted by spaces) has every member.
void check_members(const Element& description, std::string_view format, std::string_view known);

// The path of the file that `name` gives, which must be in the description's folder or below it.
std::string path_of_part(const Element& name, const std::string& description_path);

}  // namespace tael::hybrid
