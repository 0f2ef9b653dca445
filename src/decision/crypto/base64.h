#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tael::decision {

// The standard alphabet, with padding and with no line breaks.
std::string to_base64(std::string_view bytes);
// Empty if the text is not of that form.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace tael::decision
