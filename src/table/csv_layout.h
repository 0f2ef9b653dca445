#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "table/column_map.h"

namespace tael {

struct CsvLayout {
  char delimiter = ',';
  Header header;
  size_t data_offset = 0;  // Where the rows start.
  std::vector<std::string> notes;
};

// Finds the delimiter and the header in the start of a CSV text, helped by the names and the number
// of the columns that are expected. Throws, with the flag that settles it, where it is in doubt.
CsvLayout find_csv_layout(std::string_view head, bool is_all, const RowSchema& schema,
                          const TableOptions& options);

}  // namespace tael
