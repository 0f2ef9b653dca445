#include "decision/rules/entries.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "table/csv_layout.h"
#include "table/csv_splitter.h"
#include "table/decimal_evidence.h"
#include "table/encoding_guess.h"
#include "table/text_blocks.h"

namespace tael::decision {
namespace {

bool is_all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
}

}  // namespace

// Every line is wanted, since only the caller can tell a header from a row of words.
EntryFile::EntryFile(std::string_view bytes) {
  const std::string text = decode_text(bytes);
  if (text.find_first_not_of(" \t\r\n,;") == text.npos) return;
  // The number of columns is not known, so the delimiter is the one that gives rows of one width.
  const std::string columns[] = {"entry"};
  const CsvLayout layout =
      find_csv_layout(text, true, RowSchema::of_texts(columns), {.header_line = 0});
  delimiter = layout.delimiter;
  CsvSplitter splitter(delimiter);
  const std::string_view whole = text;
  splitter.start(whole.substr(layout.data_offset),
                 1 + count_line_ends(whole.substr(0, layout.data_offset)));
  std::vector<bool> is_used;  // By column.
  while (splitter.next()) {
    splitter.refuse_fault();
    const std::span<const std::string_view> cells = splitter.cells();
    if (are_blank(cells)) continue;
    rows.push_back({{cells.begin(), cells.end()}, splitter.line()});
    is_used.resize(std::max(is_used.size(), cells.size()));
    for (size_t i = 0; i < cells.size(); ++i) is_used[i] = is_used[i] || !trim(cells[i]).empty();
  }
  // A spreadsheet leaves columns with nothing in them.
  for (EntryRow& row : rows) {
    std::vector<std::string> cells = std::exchange(row.cells, {});
    for (size_t i = 0; i < cells.size(); ++i) {
      if (is_used[i]) row.cells.push_back(std::move(cells[i]));
    }
  }
}

DecimalMark EntryFile::decimal_mark(std::span<const EntryRow> numbers) const {
  const Header unnamed;
  DecimalEvidence evidence(delimiter, unnamed);
  for (const EntryRow& row : numbers) {
    for (int32_t column = 0; column < std::ssize(row.cells); ++column)
      evidence.add(trim(row.cells[column]), row.line, column);
  }
  return evidence
      .conclude("Write it with no thousands separator, or with other than three decimals")
      .value_or(DecimalMark::Point);
}

std::optional<double> entry_number(std::string_view text, NumberStyle style) {
  if (text.find_first_of("0123456789") == text.npos) return {};
  const std::optional<double> number = parse_number(text, style);
  if (!number || !std::isfinite(*number)) return {};
  if (is_all_digits(text) && ((text.size() > 1 && text[0] == '0') || *number >= 0x1p53)) return {};
  return number;
}

std::string plain_form(std::string_view text) {
  std::string plain = ascii_length(text) == text.size() ? std::string(trim(text)) : tidy(text);
  if (plain.ends_with(".0") && is_all_digits(std::string_view(plain).substr(0, plain.size() - 2)))
    plain.resize(plain.size() - 2);
  return plain;
}

std::string without_invisible_marks(std::string_view line) {
  std::string text(line);
  for (const std::string_view mark : {"\uFEFF", "\u200B", "\u200E", "\u200F", "\u2060", "\x1A"}) {
    for (size_t at = text.find(mark); at != text.npos; at = text.find(mark, at))
      text.erase(at, mark.size());
  }
  return text;
}

bool has_lost_digits(std::string_view text) {
  return (text.find("E+") != text.npos || text.find("e+") != text.npos) && is_number(text);
}

}  // namespace tael::decision
