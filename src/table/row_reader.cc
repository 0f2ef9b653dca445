#include "table/row_reader.h"

#include <algorithm>

#include "table/convert.h"
#include "table/number_advice.h"

namespace tael {
namespace {

// A caller that takes a row at a time still has them converted in batches.
constexpr int64_t kFewestRowsConverted = 256;
constexpr int64_t kMostRowsParsed = 8192;

}  // namespace

RowReader::RowReader(const Table& table, const RowSchema& schema)
    : table_(table), schema_(schema), parser_(table.make_batch_parser()), inputs_(schema) {}

void RowReader::start(const Block& block) {
  block_ = &block;
  parser_->start(block);
  error_ = nullptr;
  inputs_.clear();
  first_ = count_ = 0;
}

bool RowReader::read(int64_t most) {
  first_ += count_;
  if (first_ == inputs_.rows()) fill(most * std::max<int64_t>(1, kFewestRowsConverted / most));
  count_ = std::min(most, inputs_.rows() - first_);
  problem_.clear();
  if (const auto bad = problems_.lower_bound(first_);
      bad != problems_.end() && bad->first < first_ + count_) {
    count_ = bad->first + 1 - first_;
    problem_ = bad->second;
  }
  if (count_ == 0 && error_) std::rethrow_exception(error_);
  return count_ > 0;
}

void RowReader::fill(int64_t rows) {
  inputs_.clear();
  problems_.clear();
  first_ = 0;
  while (inputs_.rows() < rows && !error_) {
    const int64_t room = std::min(rows - inputs_.rows(), kMostRowsParsed);
    if (std::ssize(rows_) < inputs_.rows() + room) rows_.resize(inputs_.rows() + room);
    parsed_.fields.rows = 0;
    parsed_.problems.clear();
    try {
      parser_->next(std::span(rows_).subspan(inputs_.rows(), room), parsed_, remarks_);
    } catch (const Error&) {
      error_ = std::current_exception();
    }
    if (parsed_.fields.rows == 0) return;
    add_batch();
  }
}

void RowReader::add_batch() {
  const int64_t first = inputs_.rows();
  const std::span<const RowInfo> rows = std::span(rows_).subspan(first, parsed_.fields.rows);
  CellTroubles troubles;
  inputs_.start(parsed_.fields, block_->style);
  inputs_.append(0, std::ssize(rows), troubles);

  for (const auto& [row, problem] : parsed_.problems)
    problems_[first + row] = fmt::format("{} {}: {}", table_.unit(), rows[row].line, problem);
  for (const auto& [row, bad] : troubles.bad) {
    problems_.try_emplace(
        first + row, fmt::format("{} {}, {}", table_.unit(), rows[row].line, describe(row, bad)));
  }
  for (const auto [row, field] : troubles.unknown) {
    if (problems_.contains(first + row)) continue;
    const int32_t column = table_.columns().sources[field];
    remarks_.add(
        Remarks::Kind::UnknownCategory, column, rows[row].line, [&, row = row, field = field] {
          const std::shared_ptr<const Categories>& categories = schema_.fields()[field].categories;
          const std::string cell = cell_of(row, field);
          return fmt::format("column {} has a category that the model takes as unknown, first {}{}",
                             table_.header().describe(column), in_quotes(cell),
                             categories ? "; " + categories->advice_on(cell) : "");
        });
  }
}

std::string RowReader::cell_of(int64_t row, int32_t field) const {
  const ColumnView& column = parsed_.fields.columns[field];
  if (column.dictionary || column.dtype == DType::String) return std::string(column.text_at(row));
  std::string text;
  if (!column.is_missing(row)) append_number({column.dtype, {}, column.at(row)}, 0, text);
  return text;
}

std::string RowReader::describe(int64_t row, const BadCell& bad) const {
  const Header& header = table_.header();
  const int32_t column = table_.columns().sources[bad.field];
  const std::string cell = cell_of(row, bad.field);
  std::string reason;
  if (!header.names.empty() && !cell.empty() && cell == header.names[column])
    reason = bad.reason + "; this line repeats the header";
  else if (schema_.fields()[bad.field].takes_number())
    reason = advice_on_number(cell, *block_, table_.options());
  return fmt::format("column {}: {}", header.describe(column),
                     reason.empty() ? bad.reason : reason);
}

}  // namespace tael
