#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/column_map.h"

namespace tael {

// A CSV file that is part of a model or of a decision, such as a scorecard, held whole as text. Its
// encoding, delimiter, titles and header are found as those of any other table are.
struct SmallTable {
  struct Row {
    int64_t line = 0;
    std::vector<std::string> cells;  // One for each column, without the spaces at its ends.
  };

  char delimiter = ',';
  Header header;          // It has no names if the file has no header.
  std::vector<Row> rows;  // Without the blank ones.

  // The column of this name, matched as a model's would be. Throws if two could be it.
  std::optional<int32_t> find(const std::string& name) const;
  // The mark that the numbers of these columns have. Throws InvalidArgument where it is in doubt.
  DecimalMark decimal_mark(std::span<const int32_t> columns) const;
};

// `expected_names`, of which there is at least one, help to find the header. Throws
// InvalidArgument, with the line, for a row that is cut short or misquoted.
SmallTable read_small_table(std::string_view bytes, std::span<const std::string> expected_names);

}  // namespace tael
