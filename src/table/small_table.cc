#include "table/small_table.h"

#include <algorithm>

#include "table/csv_layout.h"
#include "table/csv_splitter.h"
#include "table/decimal_evidence.h"
#include "table/encoding_guess.h"
#include "table/text_blocks.h"

namespace tael {

std::optional<int32_t> SmallTable::find(const std::string& name) const {
  const std::string key = name_key(name);
  if (std::ranges::count(header.names, key, name_key) == 0) return std::nullopt;
  return map_columns(header, RowSchema::of_texts({&name, 1}), {.flag_prefix = ""}).sources[0];
}

DecimalMark SmallTable::decimal_mark(std::span<const int32_t> columns) const {
  DecimalEvidence evidence(delimiter, header);
  for (const Row& row : rows) {
    for (const int32_t column : columns) evidence.add(row.cells[column], row.line, column);
  }
  return evidence
      .conclude("Write it with no thousands separator, or with other than three decimals")
      .value_or(DecimalMark::Point);
}

SmallTable read_small_table(std::string_view bytes, std::span<const std::string> expected_names) {
  const std::string decoded = decode_text(bytes);
  const std::string_view text = decoded;
  CsvLayout layout = find_csv_layout(text, true, RowSchema::of_texts(expected_names), {});
  SmallTable table{layout.delimiter, std::move(layout.header)};
  CsvSplitter records(table.delimiter);
  records.start(text.substr(layout.data_offset),
                1 + count_line_ends(text.substr(0, layout.data_offset)));
  while (records.next()) {
    records.refuse_fault();
    if (are_blank(records.cells())) continue;
    if (records.cells().size() != table.header.width) {
      fail(ErrorCode::InvalidArgument, "line {}: expected {}, but found {}", records.line(),
           counted(table.header.width, "cell"), records.cells().size());
    }
    SmallTable::Row& row = table.rows.emplace_back(records.line());
    for (const std::string_view cell : records.cells()) row.cells.emplace_back(trim(cell));
  }
  return table;
}

}  // namespace tael
