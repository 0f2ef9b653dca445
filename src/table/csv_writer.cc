#include "table/csv_writer.h"

#include <algorithm>

#include "base/strings.h"
#include "table/convert.h"
#include "table/plain_number.h"

namespace tael {
namespace {

// Text that has a guard already gets another, so that removing one gives back any text.
bool needs_formula_guard(std::string_view text) {
  if (text.empty() || (text[0] >= '0' && text[0] <= '9') || (text[0] >= 'A' && text[0] <= 'z'))
    return false;
  text.remove_prefix(std::min(text.find_first_not_of('\''), text.size()));
  double number = 0;
  if (text.starts_with('-') && parse_plain_number(text, '.', number)) return false;
  constexpr std::string_view kStarts[] = {"=",  "+",      "-",      "@",      "\r",
                                          "\n", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"};
  return text.starts_with('\t') || std::ranges::any_of(kStarts, [&](std::string_view start) {
           return trim(text).starts_with(start);
         });
}

}  // namespace

void append_csv_text(std::string_view text, std::string& csv) {
  // A spreadsheet that expects semicolons or tabs would start a cell after one.
  const auto is_special = [](char c) {
    return c == ',' || c == '"' || c == '\n' || c == '\r' || c == ';' || c == '\t';
  };
  if (std::ranges::none_of(text, is_special) && trim(text).size() == text.size()) {
    csv += text;
    return;
  }
  csv += '"';
  for (const char c : text) csv.append(c == '"' ? 2 : 1, c);
  csv += '"';
}

void append_csv_cell(std::string_view text, std::string& csv) {
  if (needs_formula_guard(text))
    append_csv_text("'" + std::string(text), csv);
  else
    append_csv_text(text, csv);
}

std::string_view without_formula_guard(std::string_view cell) {
  return cell.starts_with('\'') && needs_formula_guard(cell) ? cell.substr(1) : cell;
}

void append_csv_cell(const TensorView& tensor, int64_t index, std::string& csv) {
  if (tensor.dtype == DType::String)
    return append_csv_cell(tensor.values<std::string_view>()[index], csv);
  append_number(tensor, index, csv);
}

void append_csv_rows(const ColumnBatch& table, std::string& csv) {
  std::vector<TensorView> cells;
  cells.reserve(table.columns.size());
  for (const ColumnView& column : table.columns) cells.push_back({column.dtype, {1}});
  for (int64_t row = 0; row < table.rows; ++row) {
    const size_t start = csv.size();
    for (size_t i = 0; i < cells.size(); ++i) {
      for (int64_t column = 0; column < table.columns[i].width; ++column) {
        cells[i].data = table.columns[i].at(row, column);
        append_csv_cell(cells[i], 0, csv);
        csv += ',';
      }
    }
    if (csv.size() == start + 1) csv.insert(start, "\"\"");  // Readers skip a blank line.
    csv.back() = '\n';
  }
}

}  // namespace tael
