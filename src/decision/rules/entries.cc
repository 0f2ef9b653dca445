#include "decision/rules/entries.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "table/encoding.h"

namespace tael::decision {

std::string decode_entries(std::string_view bytes) {
  const std::string_view evident = evident_encoding(bytes);
  std::string text;
  const size_t length = Transcoder(evident.empty() ? kUtf8 : evident).append(bytes, text);
  check_model(length == bytes.size(), "line {}: this is not UTF-8; save the file as UTF-8",
              std::ranges::count(text, '\n') + 1);
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

std::optional<double> entry_number(std::string_view text) {
  double number = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.begin(), last, number);
  if (error != std::errc() || end != last || !std::isfinite(number)) return {};
  const bool all_digits = text.find_first_not_of("0123456789") == std::string_view::npos;
  if (all_digits && ((text.size() > 1 && text[0] == '0') || number >= 0x1p53)) return {};
  return number;
}

}  // namespace tael::decision
