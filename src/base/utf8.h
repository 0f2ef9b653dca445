#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tael {

// The length of the longest start of `text` that is ASCII, or that is whole, valid UTF-8.
size_t ascii_length(std::string_view text);
size_t valid_utf8_length(std::string_view text);

// These two put U+FFFD for what is not a character.
void append_utf8(char32_t character, std::string& text);
std::u32string to_utf32(std::string_view text);

}  // namespace tael
