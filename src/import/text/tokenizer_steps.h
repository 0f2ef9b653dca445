#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "import/document/document.h"

// The parts of a tokenizer.json that come before its model, as the steps of text/steps.h.

namespace tael {

// Each appends to `steps`, and throws Unsupported, naming it, for a part that Tael lacks.
void read_normalizer(const Element& part, std::vector<int32_t>& steps);
void read_pre_tokenizer(const Element& part, std::vector<int32_t>& steps);

// For the readers of this file's other parts.
std::u32string characters_of(std::string_view utf8);
bool flag_of(const Element& part, std::string_view member, bool otherwise);
[[noreturn]] void refuse_part(const Element& part, std::string_view known);

}  // namespace tael
