#include "modules/xlsx/number_formats.h"

#include <algorithm>
#include <charconv>

#include "base/strings.h"

namespace tael::xlsx {
namespace {

using Meaning = NumberFormats::Meaning;

// ECMA-376 numbers these formats itself. Those from 27 on are the dates of East Asia.
Meaning built_in_format(int64_t id) {
  const auto is_within = [&](int64_t first, int64_t last) { return id >= first && id <= last; };
  if (id == 46) return {Sheet::Kind::Elapsed};
  if (is_within(14, 22) || is_within(27, 36) || is_within(45, 47) || is_within(50, 58))
    return {Sheet::Kind::Time};
  return {};
}

// A code such as yyyy-mm-dd, [h]:mm or 00000. What it quotes, escapes or brackets is only shown.
Meaning custom_format(std::string_view code) {
  if (code.size() <= 15 && code.find_first_not_of('0') == code.npos)
    return {.least_digits = static_cast<uint8_t>(code.size())};
  for (size_t at = 0; at < code.size(); ++at) {
    const auto is_among = [&](std::string_view set) { return set.find(code[at]) != set.npos; };
    if (is_among("yYmMdDhHsS")) return {Sheet::Kind::Time};
    if (is_among("\\_*")) {
      ++at;
    } else if (is_among("\"[")) {
      const size_t end = std::min(code.find(code[at] == '[' ? ']' : '"', at + 1), code.size());
      if (code[at] == '[' && end > at + 1 && code.find_first_not_of("hHmMsS", at + 1) == end)
        return {Sheet::Kind::Elapsed};
      at = end;
    } else if (is_among("0#?@")) {
      break;  // A number's digits come before any letter that names its unit or currency.
    }
  }
  return {};
}

}  // namespace

int64_t parse_index(std::string_view text) {
  text = trim(text);
  uint32_t index = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), index);
  if (error != std::errc() || stop != text.end()) refuse_damaged(in_quotes(text) + " is no index");
  return index;
}

void NumberFormats::open(std::string_view element, const Attributes& attributes) {
  is_in_formats_ |= element == "numFmts";
  is_in_cell_styles_ |= element == "cellXfs";
  const bool is_format = is_in_formats_ && element == "numFmt";
  if (!is_format && !(is_in_cell_styles_ && element == "xf")) return;
  const int64_t id = attributes["numFmtId"].empty() ? 0 : parse_index(attributes["numFmtId"]);
  if (is_format)
    custom_[id] = custom_format(attributes["formatCode"]);
  else
    styles_.push_back(custom_.contains(id) ? custom_[id] : built_in_format(id));
}

void NumberFormats::close(std::string_view element) {
  is_in_formats_ &= element != "numFmts";
  is_in_cell_styles_ &= element != "cellXfs";
}

}  // namespace tael::xlsx
