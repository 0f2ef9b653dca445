#include "text/word_cutter.h"

#include <algorithm>
#include <optional>

#include <re2/re2.h>
#include <utf8proc.h>

#include "base/error.h"
#include "base/utf8.h"

namespace tael::text {
namespace {

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

size_t next_character(std::string_view text, size_t at) {
  do ++at;
  while (at < text.size() && !starts_character(text[at]));
  return at;
}

bool has_characters(std::string_view word, int64_t count) {
  return !word.empty() && std::ranges::count_if(word, starts_character) >= count;
}

// The first match at or after `from` that is not empty.
std::optional<std::string_view> next_match(const re2::RE2& pattern, std::string_view text,
                                           size_t from) {
  re2::StringPiece match;
  while (from < text.size() &&
         pattern.Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &match, 1)) {
    if (!match.empty()) return std::string_view(match.data(), match.size());
    from = next_character(text, match.data() - text.data());
  }
  return std::nullopt;
}

}  // namespace

void to_lower_case(std::string_view text, Lowering lowering, std::string& lower) {
  lower.clear();
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  for (size_t at = 0; at < text.size();) {
    if (lowering == Lowering::Unicode && bytes[at] >= 0x80) {
      utf8proc_int32_t character = 0;
      utf8proc_iterate(bytes + at, std::ssize(text) - at, &character);
      append_utf8(utf8proc_tolower(character), lower);
      at = next_character(text, at);
    } else {
      const bool is_capital = lowering != Lowering::None && text[at] >= 'A' && text[at] <= 'Z';
      lower += is_capital ? static_cast<char>(text[at] - 'A' + 'a') : text[at];
      ++at;
    }
  }
}

WordCutter::WordCutter(const std::string& pattern) {
  RE2::Options options;
  options.set_longest_match(true);
  options.set_log_errors(false);
  pattern_ = std::make_unique<const RE2>(pattern, options);
  check_model(pattern_->ok(), "the pattern '{}' is not valid: {}", pattern, pattern_->error());
}

WordCutter::~WordCutter() = default;

void WordCutter::find(std::string_view text, int64_t shortest,
                      std::vector<std::string_view>& words) const {
  for (size_t from = 0; const auto match = next_match(*pattern_, text, from);) {
    const size_t start = match->data() - text.data();
    const bool is_word = has_characters(*match, shortest);
    if (is_word) words.push_back(*match);
    from = is_word ? start + match->size() : next_character(text, start);
  }
}

void WordCutter::split(std::string_view text, int64_t shortest,
                       std::vector<std::string_view>& words) const {
  for (size_t from = 0; from < text.size();) {
    const std::string_view gap =
        next_match(*pattern_, text, from).value_or(text.substr(text.size()));
    const size_t end = gap.data() - text.data();
    const std::string_view piece = text.substr(from, end - from);
    if (has_characters(piece, shortest)) words.push_back(piece);
    from = end + gap.size();
  }
}

}  // namespace tael::text
