#include "text/rewriting.h"

#include <algorithm>
#include <array>
#include <optional>

#include <utf8proc.h>

#include "text/characters.h"
#include "text/pattern.h"

namespace tael::text {
namespace {

// Bytes that are not printable in Latin-1 take the characters from U+0100 on, in order.
constexpr std::array<char32_t, 256> kByteCharacters = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < characters.size(); ++byte) {
    const bool is_printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = is_printable ? byte : spare++;
  }
  return characters;
}();

// SentencePiece's table of replacements, used as Hugging Face's library uses it. SentencePiece
// itself takes the longest key at each place, and so its own code would give other ids.
class CharacterMap {
 public:
  explicit CharacterMap(const Step& step) : units_(step.pattern), bytes_(step.content) {}

  // A short grapheme is replaced whole if it starts with a key, and any other letter by letter.
  bool append_grapheme(std::u32string_view grapheme, std::u32string& text) const {
    constexpr size_t kMostBytes = 5;
    size_t bytes = 0;
    for (const char32_t character : grapheme) bytes += Utf8(character).size();
    if (const auto place = bytes <= kMostBytes ? find(grapheme) : std::nullopt)
      return append_replacement(*place, text);
    return std::ranges::all_of(grapheme, [&](const char32_t& character) {
      const std::optional<size_t> place = find({&character, 1});
      if (!place) text += character;
      return !place || append_replacement(*place, text);
    });
  }

 private:
  // The trie is a double array in the layout of Darts-clone. This gives the value of the shortest
  // key that the text starts with.
  std::optional<size_t> find(std::u32string_view text) const {
    const auto unit = [&](size_t at) -> uint32_t { return at < units_.size() ? units_[at] : 0; };
    const auto offset = [](uint32_t of) { return (of >> 10) << ((of & 0x200) >> 6); };
    size_t node = offset(unit(0));
    for (const char32_t character : text) {
      for (const uint8_t byte : Utf8(character)) {
        const uint32_t child = unit(node ^= byte);
        if (byte == 0 || (child & 0x800000FF) != byte) return std::nullopt;
        node ^= offset(child);
        if ((child & 0x100) != 0) return unit(node) & 0x7FFFFFFF;
      }
    }
    return std::nullopt;
  }

  // Each is UTF-8 that ends with a zero.
  bool append_replacement(size_t at, std::u32string& text) const {
    while (at < bytes_.size() && bytes_[at] != 0) {
      std::array<utf8proc_uint8_t, 4> next{};
      std::ranges::copy(bytes_.substr(at, next.size()), next.begin());
      utf8proc_int32_t character = 0;
      const utf8proc_ssize_t length = utf8proc_iterate(next.data(), next.size(), &character);
      if (length < 0) return false;
      text += static_cast<char32_t>(character);
      at += length;
    }
    return true;
  }

  std::u32string_view units_;
  std::u32string_view bytes_;
};

bool map_characters(const Step& step, std::u32string_view text, std::u32string& mapped,
                    size_t most) {
  const CharacterMap map(step);
  utf8proc_int32_t state = 0;
  for (size_t start = 0, end = 1; end <= text.size(); ++end) {
    if (end < text.size() && !utf8proc_grapheme_break_stateful(text[end - 1], text[end], &state))
      continue;
    if (!map.append_grapheme(text.substr(start, end - start), mapped) || mapped.size() > most)
      return false;
    start = end;
  }
  return true;
}

bool replace_matches(const Step& step, Piece& piece, std::u32string& replaced, size_t most) {
  return for_each_segment(step, piece.text, [&](size_t start, size_t end, bool is_match) {
    // A replacement counts as standing where the last character of its match did.
    if (is_match && start == 0 && (end > 1 || step.content.empty())) piece.starts_text = false;
    replaced += is_match ? step.content : piece.text.substr(start, end - start);
    return replaced.size() <= most;
  });
}

void strip_spaces(int32_t ends, Piece& piece) {
  std::u32string_view& text = piece.text;
  for (; (ends & kAtStart) != 0 && !text.empty() && is_space(text.front()); text.remove_prefix(1))
    piece.starts_text = false;
  while ((ends & kAtEnd) != 0 && !text.empty() && is_space(text.back())) text.remove_suffix(1);
}

}  // namespace

bool rewrite(const Step& step, Piece& piece, std::u32string& buffer, size_t most) {
  const auto has = [&](int32_t flag) { return (step.option & flag) != 0; };
  const std::u32string_view text = piece.text;
  buffer.clear();
  switch (step.kind) {
    case StepKind::Strip: strip_spaces(step.option, piece); return true;
    case StepKind::Prefix:
      if (has(kUnlessPresent) && text.starts_with(step.content)) return true;
      if (has(kOnlyAtStartOfText) && !piece.starts_text) return true;
      buffer.append(step.content).append(text);
      break;
    case StepKind::Bert: Normalizer::from_bits(step.option).apply(text, buffer); break;
    case StepKind::Unicode: to_normal_form(text, has(kComposed), has(kCompatible), buffer); break;
    case StepKind::Bytes:
      for (const char32_t character : text) {
        for (const uint8_t byte : Utf8(character)) buffer += kByteCharacters[byte];
      }
      break;
    case StepKind::Replace:
      if (!replace_matches(step, piece, buffer, most)) return false;
      break;
    case StepKind::CharacterMap:
      if (!map_characters(step, text, buffer, most)) return false;
      break;
    default: return false;
  }
  piece.text = buffer;
  return buffer.size() <= most;
}

}  // namespace tael::text
