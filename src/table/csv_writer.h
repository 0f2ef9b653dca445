#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "table/column_batch.h"

namespace tael {

// In quotes only if it would not read back without them.
void append_csv_text(std::string_view text, std::string& csv);

// The same, for a file that people will open. Text that a spreadsheet would run as a formula gets a
// ' first, which keeps it text there.
void append_csv_cell(std::string_view text, std::string& csv);

// The text that append_csv_cell was given, so that an id which Tael wrote still matches.
std::string_view without_formula_guard(std::string_view cell);

// A number has the fewest digits that read back, in its own type, as exactly itself.
void append_csv_cell(const TensorView& tensor, int64_t index, std::string& csv);

// A line for each row. No column may have a dictionary.
void append_csv_rows(const ColumnBatch& table, std::string& csv);

}  // namespace tael
