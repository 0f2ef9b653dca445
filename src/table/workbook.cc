#include "table/workbook.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "base/module.h"
#include "base/strings.h"
#include "table/convert.h"
#include "table/csv_writer.h"
#include "table/modules.h"
#include "table/time_text.h"

namespace tael {
namespace {

// A header lies within so many rows. A column that is empty there has no name, and is left out.
constexpr int32_t kRowsThatGiveWidth = 1000;
constexpr size_t kLongestName = 256;

// Spells one sheet. A small file can describe a vast one, by merged cells, by one long text in many
// cells, or by rows far apart, so the text has a limit.
class SheetSpeller {
 public:
  SheetSpeller(const Workbook& workbook, const Sheet& sheet, const SheetOptions& options,
               size_t most_bytes)
      : first_day_(workbook.first_day), sheet_(sheet), options_(options), most_bytes_(most_bytes) {
    if (!sheet.problem.empty())
      fail(ErrorCode::InvalidArgument, "sheet {}: {}", in_quotes(sheet.name), sheet.problem);
    for (const Sheet::Merge& merge : sheet.merges)
      merge_ends_[{merge.first_row, merge.column}] = merge.last_row;
    for (const Sheet::Cell& cell : sheet.cells) {
      if (!options.drops_empty_columns && cell.row > sheet.cells[0].row + kRowsThatGiveWidth) break;
      if (cell.column >= std::ssize(columns_))
        columns_.resize(cell.column + 1, {.is_kept = !options.drops_empty_columns});
      columns_[cell.column].is_kept = true;
    }
  }

  std::string spell() && {
    auto next = sheet_.cells.begin();
    for (int32_t row = 0; next != sheet_.cells.end(); ++row) {
      for (; next != sheet_.cells.end() && next->row == row; ++next) {
        if (next->column >= std::ssize(columns_)) continue;
        const auto merge = merge_ends_.find({row, next->column});
        columns_[next->column].cell = &*next;
        columns_[next->column].last_row = merge == merge_ends_.end() ? row : merge->second;
      }
      append_row(row);
    }
    return std::move(csv_);
  }

 private:
  // A cell that is merged with those below it stands for them all.
  struct Column {
    bool is_kept = true;
    const Sheet::Cell* cell = nullptr;
    int32_t last_row = -1;
  };

  void append_row(int32_t row) {
    for (const Column& column : columns_) {
      if (column.last_row >= row) append_cell(*column.cell);
      if (column.is_kept) csv_ += ',';
      if (++cells_passed_ + csv_.size() <= most_bytes_) continue;
      fail(
          ErrorCode::InvalidArgument,
          "sheet {} spreads to more than {}, which is too much for a workbook of its size; save it "
          "as CSV",
          in_quotes(sheet_.name), format_bytes(static_cast<int64_t>(most_bytes_)));
    }
    csv_.back() = '\n';
  }

  void append_cell(const Sheet::Cell& cell) {
    if (cell.kind == Sheet::Kind::Text) return append_csv_text(*cell.text, csv_);
    // A sheet's times are fractions of a day, and are exact only to the millisecond.
    constexpr double kMostDays = 3e6;
    if (cell.kind == Sheet::Kind::Number || !(std::abs(cell.number) < kMostDays))
      return append_plain(cell);
    const int64_t micros = std::llround(cell.number * (kMicrosInDay / 1e3)) * 1000;
    if (cell.kind == Sheet::Kind::Elapsed)
      append_duration(micros, csv_);
    else if (micros >= 0 && micros < kMicrosInDay)
      append_time_of_day(micros, csv_);
    else if (micros % kMicrosInDay == 0)
      append_date(micros / kMicrosInDay + first_day_, csv_);
    else
      append_date_and_time(micros + first_day_ * kMicrosInDay, csv_);
  }

  void append_plain(const Sheet::Cell& cell) {
    // A spreadsheet keeps 15 digits. With an exponent, a longer number cannot pass for an exact id.
    std::string text;
    if (std::abs(cell.number) >= 1e15) {
      char digits[32];
      text.assign(
          digits,
          std::to_chars(digits, std::end(digits), cell.number, std::chars_format::scientific).ptr);
    } else {
      append_number({DType::F64, {}, &cell.number}, 0, text);
    }
    if (text.size() < cell.least_digits && text.find_first_not_of("0123456789") == text.npos)
      text.insert(0, cell.least_digits - text.size(), '0');
    if (options_.mark == DecimalMark::Comma) std::ranges::replace(text, '.', ',');
    append_csv_text(text, csv_);
  }

  int64_t first_day_;
  const Sheet& sheet_;
  const SheetOptions& options_;
  size_t most_bytes_;
  std::map<std::pair<int32_t, int32_t>, int32_t>
      merge_ends_;  // By the first cell's row and column.
  std::vector<Column> columns_;
  size_t cells_passed_ = 0;
  std::string csv_;
};

// Whether one row names most of the columns. Notes that describe them have one on each row.
bool has_header(const Sheet& sheet, const std::vector<std::string>& columns) {
  std::set<std::string> keys;
  for (const std::string& column : columns) keys.insert(name_key(column));
  std::map<int32_t, size_t> names_by_row;
  for (const Sheet::Cell& cell : sheet.cells) {
    if (cell.row > sheet.cells[0].row + kRowsThatGiveWidth) break;
    if (cell.kind != Sheet::Kind::Text || cell.text->size() > kLongestName) continue;
    if (keys.contains(name_key(*cell.text)) && 2 * ++names_by_row[cell.row] > keys.size())
      return true;
  }
  return false;
}

std::vector<std::string> spell_sheets(std::string_view bytes, const SheetOptions& options,
                                      bool must_be_one) {
  const std::unique_ptr<Workbook> workbook =
      load_module<XlsxModule>().read(bytes, [&](const Sheet& sheet) {
        return options.name.empty() ? !sheet.is_hidden : tidy(sheet.name) == tidy(options.name);
      });
  std::vector<std::string> all_names;
  std::vector<std::string> filled_names;
  std::vector<const Sheet*> filled;
  for (const Sheet& sheet : workbook->sheets) {
    all_names.push_back(sheet.name);
    if (sheet.cells.empty() && sheet.problem.empty()) continue;
    filled_names.push_back(sheet.name);
    filled.push_back(&sheet);
  }
  if (!options.name.empty() && filled.empty()) {
    fail(ErrorCode::InvalidArgument,
         "{} {}: there is no such sheet, or it is empty; the workbook has {}", options.setting,
         in_quotes(options.name), list_in_quotes(all_names));
  }
  if (must_be_one && filled.empty()) fail(ErrorCode::InvalidArgument, "the workbook is empty");
  if (must_be_one && filled.size() > 1)
    std::erase_if(filled, [&](const Sheet* sheet) { return !has_header(*sheet, options.columns); });
  if (must_be_one && filled.size() != 1) {
    fail(ErrorCode::InvalidArgument, "the workbook has the sheets {}; name one with {}",
         list_in_quotes(filled_names), options.setting);
  }
  size_t room = (size_t{64} << 20) + 100 * bytes.size();
  std::vector<std::string> texts;
  for (const Sheet* sheet : filled) {
    texts.push_back(SheetSpeller(*workbook, *sheet, options, room).spell());
    room -= std::min(room, texts.back().size());
  }
  return texts;
}

}  // namespace

bool is_workbook(std::string_view start) { return start.starts_with("PK\x03\x04"); }

std::vector<std::string> sheets_as_csv(std::string_view bytes, const SheetOptions& options) {
  return spell_sheets(bytes, options, false);
}

std::string sheet_as_csv(std::string_view bytes, const SheetOptions& options) {
  return std::move(spell_sheets(bytes, options, true)[0]);
}

}  // namespace tael
