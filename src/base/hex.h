#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tael {

inline constexpr std::string_view kHexDigits = "0123456789abcdef";

// In lower case.
std::string to_hex(std::string_view bytes);
// Takes either case. Empty if the text is not pairs of hexadecimal digits.
std::optional<std::string> from_hex(std::string_view hex);

inline bool is_lower_hex(std::string_view text) {
  return text.find_first_not_of(kHexDigits) == std::string_view::npos;
}

}  // namespace tael
