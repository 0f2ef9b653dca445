#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "table/options.h"
#include "table/row_schema.h"

namespace tael {

// A table's columns.
struct Header {
  int32_t width = 0;
  std::vector<std::string> names;  // Empty if the table has none.
  // Columns with no name and, in the first rows, no value, such as a last separator makes.
  std::vector<int32_t> blank;

  // For a message: "3 ('age')" or "3".
  std::string describe(int32_t column) const;
};

// What each of a table's columns is for. Columns count from 0.
struct ColumnMap {
  std::vector<int32_t> sources;  // For each field of the schema.
  std::optional<int32_t> id;
  std::optional<int32_t> label;

  bool uses_positions = false;
  std::string note;  // Which named columns went by position, if the user should know.
  // Blank columns that were passed over in counting positions, and so must stay blank.
  std::vector<int32_t> passed_over;
  // Whether some column is neither blank, nor the model's, nor the label.
  bool has_other_columns = false;
};

// The column, from 0, that an option such as "3" numbers.
std::optional<int32_t> column_number(std::string_view option);

// Fields go by name where they have one, and the rest take the remaining columns in order. Throws
// InvalidArgument, with the flag that settles it, for a column that is absent or in doubt.
ColumnMap map_columns(const Header& header, const RowSchema& schema, const TableOptions& options);

}  // namespace tael
