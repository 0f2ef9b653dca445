#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/column_map.h"

// A table is read for one model, whose inputs a RowSchema presents as a row of named fields.
// Opening it settles the layout and which column feeds which field. One thread then cuts the file
// into blocks of whole records, and any number of threads parse those into tensors, each with a
// RowReader. A table that is already in memory is a ColumnBatch, and goes through a ColumnReader.
// Both readers turn a cell into a value by the same rules, those of RowBatch.

namespace tael {

constexpr size_t kBlockBytes = 1 << 19;

// Whole records, still in their file's format. One thread cuts blocks, and many parse them.
struct Block {
  std::string bytes;
  int64_t first_line = 1;
  bool is_last = false;

  DecimalMark decimal = DecimalMark::PointOnly;
  int64_t decimal_line = 0;  // The line that settled the mark, if one did.
};

// Its views last until the parser's next record.
struct Record {
  int64_t line = 0;
  // One for each column, in either of these.
  std::span<const std::string_view> cells;
  std::span<const long double> numbers;

  std::optional<int32_t> absent_column;  // One that is needed, and that an object leaves out.
  bool is_empty_row = false;  // It is no record, and the user should hear that it was skipped.
  std::string problem;        // Why its cells cannot be trusted, if they cannot.
};

class RecordParser {
 public:
  virtual ~RecordParser() = default;

  virtual void start(const Block& block) = 0;
  // False after the block's last record. Throws, naming the line, where it cannot go on.
  virtual bool next(Record& record) = 0;
};

// A table being read for one schema, in constant memory. Errors name the place but not the file.
class Table {
 public:
  virtual ~Table() = default;

  const TableOptions& options() const { return options_; }
  const Header& header() const { return header_; }
  const ColumnMap& columns() const { return columns_; }

  // False at the end. One thread at a time, for these three.
  virtual bool read(Block& block) = 0;
  // From 0 to 1, or negative where the size is unknown.
  virtual double share_read() const = 0;
  // What has been inferred so far that the user should know.
  virtual std::vector<std::string> notes() const = 0;

  // A parser must not outlive its table.
  virtual std::unique_ptr<RecordParser> make_parser() const = 0;
  // What Record::line counts.
  virtual std::string_view unit() const { return "line"; }

 protected:
  explicit Table(TableOptions options) : options_(std::move(options)) {}

  TableOptions options_;
  Header header_;
  ColumnMap columns_;
};

// What messages call a table's file.
inline std::string table_name(const std::string& path) {
  return path == "-" ? "standard input" : path;
}

// Opens CSV, JSON Lines or NPY, told apart by content and perhaps in gzip. "-" is standard input.
// The schema must outlive the table.
std::unique_ptr<Table> open_table(const std::string& path, const RowSchema& schema,
                                  const TableOptions& options);

}  // namespace tael
