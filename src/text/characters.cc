#include "text/characters.h"

#include <algorithm>
#include <array>
#include <span>

#include <utf8proc.h>

#include "text/unicode_ranges.h"

namespace tael::text {
namespace {

constexpr char32_t kFirstBeyondAscii = 0x80;
constexpr char32_t kReplacement = 0xFFFD;
constexpr char32_t kCapitalIWithDot = 0x130;  // The one letter whose lower case is two characters.
constexpr size_t kMostMarksInOrder = 64;      // Bounds the work of sorting; real text has a few.

constexpr char32_t kSpaceRanges[] = {0x85,   0x86,   0xA0,   0xA1,   0x1680, 0x1681,
                                     0x2000, 0x200B, 0x2028, 0x202A, 0x202F, 0x2030,
                                     0x205F, 0x2060, 0x3000, 0x3001};
constexpr char32_t kChineseRanges[] = {0x3400,  0x4DC0,  0x4E00,  0xA000,  0xF900,
                                       0xFB00,  0x20000, 0x2A6E0, 0x2A700, 0x2B820,
                                       0x2B920, 0x2CEB0, 0x2F800, 0x2FA20};

bool is_within(std::span<const char32_t> ranges, char32_t character) {
  return character >= ranges.front() &&
         (std::ranges::upper_bound(ranges, character) - ranges.begin()) % 2 == 1;
}

bool is_dropped(char32_t character) {
  if (character == '\t' || character == '\n' || character == '\r') return false;
  return character < ' ' || character == 0x7F || character == kReplacement ||
         is_within(kControlRanges, character);
}

int combining_class(char32_t character) {
  return character < kFirstBeyondAscii ? 0 : utf8proc_get_property(character)->combining_class;
}

// Appends the decomposition (NFD or NFKD), in which the marks on a letter are sorted by class.
void append_decomposed(char32_t character, std::u32string& text, bool compatible = false) {
  std::array<utf8proc_int32_t, 18> parts{};
  const auto form =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  const auto count = utf8proc_decompose_char(character, parts.data(), parts.size(), form, nullptr);
  for (const char32_t part : std::span(parts).first(std::clamp<size_t>(count, 0, parts.size()))) {
    const int order = combining_class(part);
    size_t place = text.size();
    while (order != 0 && place > 0 && text.size() - place < kMostMarksInOrder &&
           combining_class(text[place - 1]) > order)
      --place;
    text.insert(place, 1, part);
  }
}

char32_t lower_case(char32_t character) {
  if (character >= kFirstBeyondAscii) return utf8proc_tolower(character);
  return character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character;
}

}  // namespace

bool decode_utf8(std::string_view utf8, std::u32string& characters) {
  characters.clear();
  return append_decoded(utf8, characters);
}

bool append_decoded(std::string_view utf8, std::u32string& characters) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(utf8.data());
  for (size_t at = 0; at < utf8.size();) {
    utf8proc_int32_t character = bytes[at];
    const auto length = character < kFirstBeyondAscii
                            ? 1
                            : utf8proc_iterate(bytes + at, utf8.size() - at, &character);
    if (length < 0) return false;
    characters += character;
    at += length;
  }
  return true;
}

Utf8::Utf8(char32_t character) : size_(utf8proc_encode_char(character, bytes_.data())) {}

void to_normal_form(std::u32string_view text, bool composed, bool compatible,
                    std::u32string& normal) {
  normal.clear();
  for (const char32_t character : text) {
    if (character < kFirstBeyondAscii || is_within(kNewerScriptRanges, character))
      normal += character;
    else
      append_decomposed(character, normal, compatible);
  }
  if (!composed) return;
  const auto form = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  normal.resize(utf8proc_normalize_utf32(reinterpret_cast<utf8proc_int32_t*>(normal.data()),
                                         std::ssize(normal), form));
}

bool is_space(char32_t character) {
  return character == ' ' || (character >= '\t' && character <= '\r') ||
         is_within(kSpaceRanges, character);
}

bool is_punctuation(char32_t character) {
  if (character >= kFirstBeyondAscii) return is_within(kPunctuationRanges, character);
  const char32_t letter = lower_case(character);
  return character > ' ' && character < 0x7F && !(letter >= 'a' && letter <= 'z') &&
         !(character >= '0' && character <= '9');
}

void Normalizer::apply(std::u32string_view text, std::u32string& normal) const {
  normal.clear();
  for (const char32_t character : text) {
    if (clean && is_dropped(character)) continue;
    const bool stands_alone = space_chinese && is_within(kChineseRanges, character);
    if (stands_alone) normal += ' ';
    if (clean && is_space(character))
      normal += ' ';
    else if (strip_accents && character >= kFirstBeyondAscii &&
             !is_within(kNewerScriptRanges, character))
      append_decomposed(character, normal);
    else if (lowercase && character == kCapitalIWithDot)
      normal += U"i\u0307";
    else
      normal += character;
    if (stands_alone) normal += ' ';
  }
  if (strip_accents)
    std::erase_if(normal, [](char32_t character) { return is_within(kAccentRanges, character); });
  if (lowercase) std::ranges::transform(normal, normal.begin(), lower_case);
}

}  // namespace tael::text
