#include "table/row_reader.h"

#include <cmath>

#include "table/csv_writer.h"

namespace tael {

RowReader::RowReader(const Table& table, const RowSchema& schema)
    : table_(table),
      schema_(schema),
      parser_(table.make_parser()),
      cells_(schema.fields().size()),
      numbers_(schema.fields().size()),
      batch_(schema) {}

void RowReader::start(const Block& block) {
  block_ = &block;
  parser_->start(block);
}

bool RowReader::read(int64_t most) {
  row_count_ = 0;
  batch_.clear();
  problem_.clear();
  while (row_count_ < most && problem_.empty() && parser_->next(record_)) {
    if (record_.is_empty_row)
      remarks_.add(Remarks::Kind::EmptyRow, 0, record_.line, [] { return "skipped an empty row"; });
    else
      add_row();
  }
  return row_count_ > 0;
}

void RowReader::add_row() {
  if (row_count_ == rows_.size()) rows_.emplace_back();
  RowInfo& row = rows_[row_count_++];
  row.line = record_.line;
  copy_cell(table_.columns().id, row.id);
  row.id.erase(0, row.id.size() - without_formula_guard(row.id).size());
  copy_cell(table_.columns().label, row.label);
  if (!record_.problem.empty())
    problem_ = fmt::format("{} {}: {}", table_.unit(), row.line, record_.problem);
  else if (const std::optional<BadCell> bad = add_to_batch())
    problem_ = describe(*bad);
  else
    remark_on(row);
}

std::optional<BadCell> RowReader::add_to_batch() {
  const std::span<const int32_t> sources = table_.columns().sources;
  if (!record_.numbers.empty()) {
    for (size_t i = 0; i < sources.size(); ++i) numbers_[i] = record_.numbers[sources[i]];
    return batch_.add_row(numbers_);
  }
  for (size_t i = 0; i < sources.size(); ++i) cells_[i] = record_.cells[sources[i]];
  return batch_.add_row(cells_, block_->decimal);
}

void RowReader::copy_cell(std::optional<int32_t> column, std::string& text) const {
  if (!column) return;
  if (record_.numbers.empty()) {
    text = *column < record_.cells.size() ? record_.cells[*column] : "";
    return;
  }
  const long double number = record_.numbers[*column];
  text = number == std::floor(number) ? fmt::format("{:.0f}", number)
                                      : fmt::format("{}", static_cast<double>(number));
}

std::string RowReader::describe(const BadCell& bad) const {
  const Header& header = table_.header();
  const int32_t column = table_.columns().sources[bad.field];
  const std::string_view cell = cells_[bad.field];
  const DecimalMark mark = block_->decimal;
  std::string reason = bad.reason;
  if (!header.names.empty() && !cell.empty() && cell == header.names[column]) {
    reason += "; this line repeats the header";
  } else if (mark != DecimalMark::PointOnly && schema_.fields()[bad.field].takes_number() &&
             is_number(cell) && !parse_number(cell, mark)) {
    const bool is_point = mark == DecimalMark::Point;
    reason = fmt::format("{} is a number only with a decimal {}, but ", in_quotes(cell),
                         is_point ? "comma" : "point");
    reason += block_->decimal_line == 0
                  ? "the other mark was given"
                  : fmt::format(
                        "line {} was read with a decimal {}. If the file has one mark "
                        "throughout, name it with {}",
                        block_->decimal_line, is_point ? "point" : "comma",
                        table_.options().flag("decimal"));
  }
  return fmt::format("{} {}, column {}: {}", table_.unit(), record_.line, header.describe(column),
                     reason);
}

void RowReader::remark_on(const RowInfo& row) {
  const Header& header = table_.header();
  for (const int32_t field : batch_.unknown_fields()) {
    const int32_t column = table_.columns().sources[field];
    remarks_.add(Remarks::Kind::UnknownCategory, column, row.line, [&] {
      const std::shared_ptr<const Categories>& categories = schema_.fields()[field].categories;
      std::string cell;
      copy_cell(column, cell);
      return fmt::format("column {} has a category that the model takes as unknown, first {}{}",
                         header.describe(column), in_quotes(cell),
                         categories ? "; " + categories->advice_on(cell) : "");
    });
  }
  if (const std::optional<int32_t> column = record_.absent_column) {
    remarks_.add(Remarks::Kind::AbsentKey, *column, row.line, [&] {
      return fmt::format("the key {} is absent, and counts as missing",
                         in_quotes(header.names[*column]));
    });
  }
  if (equal_ignoring_case(row.id, "total") || equal_ignoring_case(row.id, "grand total")) {
    remarks_.add(Remarks::Kind::TotalRow, 0, row.line,
                 [&] { return in_quotes(row.id) + " is taken as the id of an ordinary row"; });
  }
}

}  // namespace tael
