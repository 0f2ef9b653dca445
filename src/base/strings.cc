#include "base/strings.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include <fmt/core.h>
#include <utf8proc.h>

#include "base/utf8.h"

namespace tael {
namespace {

char lower(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Text that is ASCII, or is not UTF-8, stays as it is.
std::string normalized(std::string_view text, int further_options) {
  if (ascii_length(text) == text.size()) return std::string(text);
  const int options = UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_IGNORE;
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                   &mapped, static_cast<utf8proc_option_t>(options | further_options));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  return length < 0 ? std::string(text) : std::string(reinterpret_cast<char*>(mapped), length);
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  while (!text.empty()) {
    if (text.front() == ' ' || text.front() == '\t')
      text.remove_prefix(1);
    else if (text.back() == ' ' || text.back() == '\t')
      text.remove_suffix(1);
    else if (text.starts_with(kNoBreakSpace))
      text.remove_prefix(kNoBreakSpace.size());
    else if (text.ends_with(kNoBreakSpace))
      text.remove_suffix(kNoBreakSpace.size());
    else
      break;
  }
  return text;
}

bool equal_ignoring_case(std::string_view text, std::string_view lower_case) {
  return std::ranges::equal(text, lower_case, {}, lower);
}

std::string tidy(std::string_view text) { return std::string(trim(normalized(text, 0))); }

std::string name_key(std::string_view name) {
  std::string key;
  bool after_separator = false;
  for (const char c : normalized(name, UTF8PROC_CASEFOLD)) {
    if (std::string_view(" \t\r\n_-.()[]").find(c) != std::string_view::npos) {
      after_separator = true;
      continue;
    }
    if (after_separator && !key.empty() && is_digit(key.back()) && is_digit(c)) key += '_';
    key += lower(c);
    after_separator = false;
  }
  return key;
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kMostCharacters = 48;
  const std::u32string characters = to_utf32(text.substr(0, 4 * kMostCharacters + 4));
  std::string shown = "'";
  for (const char32_t character : characters.substr(0, kMostCharacters)) {
    if (character == '\n' || character == '\t')
      shown += character == '\n' ? "\\n" : "\\t";
    else if (character < ' ' || (character >= 0x7F && character < 0xA0))
      shown += fmt::format("\\x{:02x}", static_cast<int>(character));
    else
      append_utf8(character, shown);
  }
  return shown + (characters.size() > kMostCharacters ? "...'" : "'");
}

std::string list_in_quotes(std::span<const std::string> texts) {
  constexpr size_t kMostShown = 8;
  std::string shown;
  for (size_t i = 0; i < std::min(texts.size(), kMostShown); ++i) {
    if (i > 0) shown += i + 1 == texts.size() ? " and " : ", ";
    shown += in_quotes(texts[i]);
  }
  if (texts.size() > kMostShown) shown += fmt::format(" and {} more", texts.size() - kMostShown);
  return shown;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace tael
