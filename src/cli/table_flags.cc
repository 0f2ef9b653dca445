#include "cli/table_flags.h"

namespace tael::cli {

Options TableFlags::options(const std::string& group) {
  Options options = {
      {given.flag("ignore"), &given.ignore, "COL",
       "A column to leave out, by name or by number from 1; may be repeated"},
      {given.flag("by-position"), &given.by_position, "",
       "Take the columns in the model's order, whatever their names"},
      {given.flag("no-header"), &no_header, "",
       "The first line is a row, and the columns are in the model's order"},
      {.names = given.flag("header-line"),
       .target = &given.header_line,
       .value = "N",
       .help = "The line that the header is on",
       .least = 1},
      {given.flag("delimiter"), &delimiter, "CHAR",
       "One character, or comma, semicolon, tab, pipe or space"},
      {.names = given.flag("decimal"),
       .target = &decimal,
       .value = "point|comma",
       .help = "Whether numbers look like 1,234.5 or like 1.234,5",
       .choices = {"point", "comma", ".", ","}},
      {given.flag("encoding"), &given.encoding, "NAME",
       "Such as utf-8, utf-16le, windows-1252 or gb18030"},
      {.names = given.flag("empty-rows"),
       .target = &empty_rows,
       .value = "skip|score",
       .help = "Whether a row with no value is skipped, or scored as all missing",
       .choices = {"skip", "score"}},
      {given.flag("sheet"), &given.sheet, "NAME", "The sheet to read, of a workbook with several"},
      {.names = given.flag("percent"),
       .target = &percent,
       .value = "fraction|points",
       .help = "Whether 33% is 0.33 or 33",
       .choices = {"fraction", "points"}},
      {given.flag("currency"), &currency, "SIGNS",
       "The signs that amounts may have, such as '$€' (default: that of the first amount)"},
      {given.flag("yes-no"), &given.yes_no, "", "Read Y and yes as 1, and N and no as 0"},
  };
  for (Option& option : options) option.group = group;
  return options;
}

}  // namespace tael::cli
