#include "base/utf8.h"

#include <cstdint>

#include <utf8proc.h>

namespace tael {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

// The length of the character at the start of `text`, or a negative number if it is not one.
int64_t first_character(std::string_view text, utf8proc_int32_t& character) {
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                          &character);
}

}  // namespace

size_t ascii_length(std::string_view text) {
  constexpr size_t kRun = 64;  // A loop of fixed length is vectorised.
  size_t at = 0;
  for (; at + kRun <= text.size(); at += kRun) {
    char bits = 0;
    for (size_t i = 0; i < kRun; ++i) bits |= text[at + i];
    if ((bits & 0x80) != 0) break;
  }
  while (at < text.size() && (text[at] & 0x80) == 0) ++at;
  return at;
}

size_t valid_utf8_length(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    const std::string_view rest = text.substr(at);
    utf8proc_int32_t character = 0;
    const int64_t length = (rest[0] & 0x80) != 0 ? first_character(rest, character)
                                                 : static_cast<int64_t>(ascii_length(rest));
    if (length < 0) break;
    at += length;
  }
  return at;
}

void append_utf8(char32_t character, std::string& text) {
  auto code = static_cast<utf8proc_int32_t>(character);
  if (code < 0 || !utf8proc_codepoint_valid(code)) code = kReplacement;
  utf8proc_uint8_t bytes[4];
  text.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(code, bytes));
}

std::u32string to_utf32(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const int64_t length = first_character(text, character);
    characters.push_back(length < 0 ? kReplacement : character);
    text.remove_prefix(length < 0 ? 1 : length);
  }
  return characters;
}

}  // namespace tael
