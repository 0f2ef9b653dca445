#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/numbers.h"

// What lists and tables share in reading their files and matching their entries.

namespace tael::decision {

struct EntryRow {
  std::vector<std::string> cells;
  int64_t line = 0;  // For messages.
};

// A CSV file, as the reader of all tables splits it.
struct EntryFile {
  explicit EntryFile(std::string_view bytes);

  // The mark that these numbers of the file have. Throws, giving the line, if it is in doubt.
  DecimalMark decimal_mark(std::span<const EntryRow> numbers) const;

  std::vector<EntryRow> rows;  // The header is the first, if there is one.
  char delimiter = ',';
};

// Empty for a code that only looks like a number: "007", or more digits than a float64 keeps apart.
std::optional<double> entry_number(std::string_view text, NumberStyle style = {});

// The form in which texts are matched. It has no spaces at its ends and is in Unicode's form NFKC,
// and "12345.0", which is how pandas writes an identifier in a column with gaps, is "12345".
std::string plain_form(std::string_view text);

// Joining files and pasting from a page leave these in, and no editor shows them.
std::string without_invisible_marks(std::string_view line);

// Whether it is a long identifier as a spreadsheet saves it, such as "4.11111E+15".
bool has_lost_digits(std::string_view text);

}  // namespace tael::decision
