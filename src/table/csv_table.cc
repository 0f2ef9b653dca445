#include <algorithm>

#include "base/utf8.h"
#include "table/csv_layout.h"
#include "table/csv_splitter.h"
#include "table/decimal_evidence.h"
#include "table/formats.h"

namespace tael {
namespace {

class CsvParser : public RecordParser {
 public:
  CsvParser(const Table& table, char delimiter, std::span<const int32_t> padded_columns)
      : header_(table.header()),
        columns_(table.columns()),
        options_(table.options()),
        padded_columns_(padded_columns),
        splitter_(delimiter) {}

  void start(const Block& block) override {
    std::string_view text = block.bytes;
    // Blank lines at the very end are no rows, even of a single column.
    if (block.is_last && header_.width == 1 && options_.empty_rows == EmptyRows::Infer)
      text = text.substr(0, text.find_last_not_of(" \r\n") + 1);
    splitter_.start(text, block.first_line);
  }

  bool next(Record& record) override {
    do {
      if (!splitter_.next()) return false;
    } while (header_.width > 1 && splitter_.cells().size() == 1 && are_blank(splitter_.cells()));

    const std::span<std::string_view> cells = splitter_.cells();
    record.line = splitter_.line();
    record.cells = cells;
    record.is_empty_row = are_blank(cells) && skips_empty_row();
    record.problem = record.is_empty_row ? std::string() : find_problem(cells);
    for (const int32_t column : padded_columns_) {
      if (column < cells.size() && !splitter_.was_quoted(column))
        cells[column] = trim(cells[column]);
    }
    return true;
  }

 private:
  // A spreadsheet's spare row looks the same as a record whose values are all missing.
  bool skips_empty_row() const {
    if (splitter_.fault() != CsvSplitter::Fault::None) return false;
    if (options_.empty_rows != EmptyRows::Infer) return options_.empty_rows == EmptyRows::Skip;
    if (columns_.has_other_columns) return true;
    if (header_.width == 1 && splitter_.was_quoted(0)) return false;  // As pandas writes NaN.
    fail(ErrorCode::InvalidArgument,
         "line {0} is empty, and with no id column it could be a row whose values are all "
         "missing. Give {1} score or {1} skip",
         splitter_.line(), options_.flag("empty-rows"));
  }

  std::string find_problem(std::span<const std::string_view> cells) const {
    splitter_.refuse_fault();
    if (cells.size() != header_.width) {
      return fmt::format("it has {}, but the table has {}; {}", counted(std::ssize(cells), "cell"),
                         counted(header_.width, "column"),
                         cells.size() > header_.width
                             ? "a cell that holds the delimiter needs quotes"
                             : "the row may be cut short, or be a note that should be removed");
    }
    for (const int32_t column : columns_.passed_over) {
      if (trim(cells[column]).empty()) continue;
      return fmt::format(
          "column {} holds {}, though it was empty in the first rows; {} {} skips it", column + 1,
          in_quotes(cells[column]), options_.flag("ignore"), column + 1);
    }
    return {};
  }

  const Header& header_;
  const ColumnMap& columns_;
  const TableOptions& options_;
  std::span<const int32_t> padded_columns_;
  CsvSplitter splitter_;
};

class CsvTable : public Table {
 public:
  CsvTable(std::unique_ptr<TextBlocks> text, const RowSchema& schema, const TableOptions& options)
      : Table(schema, options), text_(std::move(text)), decimal_(options.decimal) {
    const std::string_view head = text_->head();
    CsvLayout layout = find_csv_layout(head, text_->head_is_all(), schema, options_);
    text_->skip(layout.data_offset);
    delimiter_ = layout.delimiter;
    notes_ = std::move(layout.notes);
    header_ = std::move(layout.header);
    columns_ = map_columns(header_, schema, options_);
    if (!columns_.note.empty()) notes_.push_back(columns_.note);

    if (columns_.id) padded_columns_.push_back(*columns_.id);
    for (size_t i = 0; i < schema.fields().size(); ++i) {
      const Field& field = schema.fields()[i];
      const int32_t column = columns_.sources[i];
      if (field.takes_number())
        number_columns_.push_back(column);
      else if (is_padded(column, field))
        padded_columns_.push_back(column);
    }
  }

  bool read_block(Block& block) override {
    const auto whole = [&](std::string_view text) { return whole_length(text); };
    if (!text_->read(block, whole, "a quote may never close")) return false;
    if (!decimal_) settle_decimal(block);
    block.style = decimal_.value_or(DecimalMark::Point);
    block.decimal_line = decimal_line_;
    return true;
  }

  double share_read() const override { return text_->share_read(); }

  std::vector<std::string> notes() const override {
    std::vector<std::string> notes = text_->notes();
    notes.insert(notes.end(), notes_.begin(), notes_.end());
    return notes;
  }

  std::unique_ptr<RecordParser> make_parser() const override {
    return std::make_unique<CsvParser>(*this, delimiter_, padded_columns_);
  }

 private:
  // Spaces around text are part of it, unless the header shows that the file pads its cells.
  bool is_padded(int32_t column, const Field& field) const {
    if (header_.names.empty()) return false;
    const std::string& name = header_.names[column];
    return name != field.name && name != trim(name);
  }

  // In a single column, blank lines stay with what follows them, which shows if they are the last.
  size_t whole_length(std::string_view text) const {
    if (header_.width == 1) text = text.substr(0, text.find_last_not_of(" \r\n") + 1);
    return whole_csv_length(text, delimiter_);
  }

  // Until a number shows the decimal mark, each block is searched for one that does.
  void settle_decimal(const Block& block) {
    const auto holds = [&](char c) { return block.bytes.find(c) != std::string::npos; };
    const bool is_ascii = ascii_length(block.bytes) == block.bytes.size();
    if (is_ascii && !holds('.') && !holds(delimiter_ == ',' ? '"' : ',')) return;

    DecimalEvidence evidence(delimiter_, header_);
    CsvSplitter splitter(delimiter_);
    splitter.start(block.bytes, block.first_line);
    const auto settles = [&](int32_t column) {
      return evidence.add(splitter.cells()[column], splitter.line(), column);
    };
    while (splitter.next()) {
      if (splitter.cells().size() == header_.width && std::ranges::any_of(number_columns_, settles))
        break;
    }
    decimal_ = evidence.conclude(fmt::format(
        "Give {0} point for the first, or {0} comma for the second", options_.flag("decimal")));
    decimal_line_ = evidence.line();
  }

  std::unique_ptr<TextBlocks> text_;
  char delimiter_ = ',';
  std::vector<std::string> notes_;
  std::vector<int32_t> number_columns_;
  std::vector<int32_t> padded_columns_;  // Whose unquoted cells lose the spaces at their ends.
  std::optional<DecimalMark> decimal_;
  int64_t decimal_line_ = 0;
};

}  // namespace

std::unique_ptr<Table> open_csv_table(std::unique_ptr<TextBlocks> text, const RowSchema& schema,
                                      const TableOptions& options) {
  return std::make_unique<CsvTable>(std::move(text), schema, options);
}

}  // namespace tael
