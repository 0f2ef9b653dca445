#include "table/table_settings.h"

#include "base/error.h"

namespace tael {
namespace {

char parse_delimiter(const std::string& text, const std::string& flag) {
  if (text == "tab" || text == "\\t" || text == "\t") return '\t';
  if (text == "space") return ' ';
  if (text == "comma") return ',';
  if (text == "semicolon") return ';';
  if (text == "pipe") return '|';
  const bool is_usable = text.size() == 1 && (text[0] & 0x80) == 0 &&
                         std::string_view("\"\r\n").find(text[0]) == std::string_view::npos;
  if (is_usable) return text[0];
  fail(ErrorCode::InvalidArgument,
       "{} takes one character, or comma, semicolon, tab, pipe or space, not '{}'", flag, text);
}

}  // namespace

Percent parse_percent(std::string_view text, std::string_view setting) {
  if (text == "fraction") return Percent::Fraction;
  if (text == "points") return Percent::Points;
  fail(ErrorCode::InvalidArgument, "{} is fraction or points", setting);
}

Currencies parse_currencies(std::string_view text, std::string_view setting) {
  if (const Currencies signs = currencies_in(text); signs != 0) return signs;
  fail(ErrorCode::InvalidArgument, "{} takes some of the signs $€£¥₹₩, not '{}'", setting, text);
}

TableOptions TableSettings::resolve(const std::string& id, const std::string& label) const {
  TableOptions options = given;
  options.id = id;
  options.label = label;
  if (no_header && options.header_line) {
    fail(ErrorCode::InvalidArgument, "give {} or {}, not both", options.flag("no-header"),
         options.flag("header-line"));
  }
  if (no_header) options.header_line = 0;
  if (!delimiter.empty()) options.delimiter = parse_delimiter(delimiter, options.flag("delimiter"));
  if (!decimal.empty() && decimal != "point" && decimal != "." && decimal != "comma" &&
      decimal != ",")
    fail(ErrorCode::InvalidArgument, "{} is point or comma", options.flag("decimal"));
  if (!empty_rows.empty() && empty_rows != "skip" && empty_rows != "score")
    fail(ErrorCode::InvalidArgument, "{} is skip or score", options.flag("empty-rows"));
  if (!decimal.empty())
    options.decimal =
        decimal == "comma" || decimal == "," ? DecimalMark::Comma : DecimalMark::Point;
  if (!empty_rows.empty())
    options.empty_rows = empty_rows == "skip" ? EmptyRows::Skip : EmptyRows::Score;
  if (!percent.empty()) options.percent = parse_percent(percent, options.flag("percent"));
  if (!currency.empty()) options.currencies = parse_currencies(currency, options.flag("currency"));
  return options;
}

}  // namespace tael
