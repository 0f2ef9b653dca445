#include "cli/table_flags.h"

#include "base/error.h"

namespace tael::cli {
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

Options TableFlags::options(const std::string& group) {
  Options options = {
      {given_.flag("ignore"), &given_.ignore, "COL",
       "A column to leave out, by name or by number from 1; may be repeated"},
      {given_.flag("by-position"), &given_.by_position, "",
       "Take the columns in the model's order, whatever their names"},
      {given_.flag("no-header"), &no_header_, "",
       "The first line is a row, and the columns are in the model's order"},
      {.names = given_.flag("header-line"),
       .target = &given_.header_line,
       .value = "N",
       .help = "The line that the header is on",
       .least = 1},
      {given_.flag("delimiter"), &delimiter_, "CHAR",
       "One character, or comma, semicolon, tab, pipe or space"},
      {.names = given_.flag("decimal"),
       .target = &decimal_,
       .value = "point|comma",
       .help = "Whether numbers look like 1,234.5 or like 1.234,5",
       .choices = {"point", "comma", ".", ","}},
      {given_.flag("encoding"), &given_.encoding, "NAME",
       "Such as utf-8, utf-16le, windows-1252 or gb18030"},
      {.names = given_.flag("empty-rows"),
       .target = &empty_rows_,
       .value = "skip|score",
       .help = "Whether a row with no value is skipped, or scored as all missing",
       .choices = {"skip", "score"}},
  };
  for (Option& option : options) option.group = group;
  return options;
}

TableOptions TableFlags::resolve(const std::string& id, const std::string& label) const {
  TableOptions options = given_;
  options.id = id;
  options.label = label;
  if (no_header_ && options.header_line) {
    fail(ErrorCode::InvalidArgument, "give {} or {}, not both", options.flag("no-header"),
         options.flag("header-line"));
  }
  if (no_header_) options.header_line = 0;
  if (!delimiter_.empty())
    options.delimiter = parse_delimiter(delimiter_, options.flag("delimiter"));
  if (!decimal_.empty())
    options.decimal =
        decimal_ == "comma" || decimal_ == "," ? DecimalMark::Comma : DecimalMark::Point;
  if (!empty_rows_.empty())
    options.empty_rows = empty_rows_ == "skip" ? EmptyRows::Skip : EmptyRows::Score;
  return options;
}

}  // namespace tael::cli
