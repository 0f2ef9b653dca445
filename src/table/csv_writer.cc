#include "table/csv_writer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/strings.h"
#include "table/convert.h"
#include "table/plain_number.h"

namespace tael {
namespace {

template <class Number>
void append_number(Number number, std::string& csv) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (std::isnan(number)) number = std::abs(number);  // Never "-nan".
  }
  std::array<char, 32> digits;
  csv.append(digits.data(), std::to_chars(digits.begin(), digits.end(), +number).ptr);
}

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

void append_csv_cell(std::string_view text, std::string& csv) {
  // A spreadsheet that expects semicolons or tabs would start a cell after one.
  const auto is_special = [](char c) {
    return c == ',' || c == '"' || c == '\n' || c == '\r' || c == ';' || c == '\t';
  };
  const bool needs_quotes =
      std::ranges::any_of(text, is_special) || trim(text).size() != text.size();
  if (needs_quotes) csv += '"';
  if (needs_formula_guard(text)) csv += '\'';
  if (!needs_quotes) {
    csv += text;
    return;
  }
  for (const char c : text) csv.append(c == '"' ? 2 : 1, c);
  csv += '"';
}

std::string_view without_formula_guard(std::string_view cell) {
  return cell.starts_with('\'') && needs_formula_guard(cell) ? cell.substr(1) : cell;
}

void append_csv_cell(const TensorView& tensor, int64_t index, std::string& csv) {
  if (tensor.dtype == DType::String)
    return append_csv_cell(tensor.values<std::string_view>()[index], csv);
  if (is_half(tensor.dtype))
    return append_number(static_cast<float>(number_at(tensor, index)), csv);
  visit_number(tensor.dtype,
               [&]<class T>(T) { append_number(static_cast<const T*>(tensor.data)[index], csv); });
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
