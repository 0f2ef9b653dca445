#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "table/numbers.h"

// A sheet of an Excel workbook is spelled as CSV, with commas and in UTF-8, and is then read as any
// CSV is. A number has its full value, whatever its format shows, and a date is as in RFC 3339.

namespace tael {

// It may also be some other zip archive, which reading then refuses.
bool is_workbook(std::string_view start);

struct SheetOptions {
  std::string name;     // Empty for the sheets that are not hidden.
  std::string setting;  // What a message calls the setting that gives the name.
  DecimalMark mark = DecimalMark::Point;
  bool drops_empty_columns = false;
  std::vector<std::string> columns;  // The names that the table's header is expected to have.
};

// Those of the sheets that hold something. Each throws InvalidArgument for a workbook that is
// damaged or too large.
std::vector<std::string> sheets_as_csv(std::string_view bytes, const SheetOptions& options);
// Throws, with the sheets' names, unless there is just one, or just one with most of the columns.
std::string sheet_as_csv(std::string_view bytes, const SheetOptions& options);

}  // namespace tael
