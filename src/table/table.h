#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/column_batch.h"
#include "table/column_map.h"
#include "table/remarks.h"

// A table is read for one model, whose inputs a RowSchema presents as a row of named fields.
// Opening it settles the layout and which column feeds which field. One thread then cuts the table
// into blocks of whole records, and any number of threads parse those. For a model, a block becomes
// column batches, which a RowReader turns into tensors through a ColumnConverter. For a decision,
// which takes a request at a time, it becomes records of text.
//
// CSV and JSON are text, and a workbook's sheet is first spelled as CSV. Parquet, Arrow files and
// data frames have types, and come as Arrow's arrays (arrow_data.h). Results leave through a
// TableWriter.

namespace tael {

struct ArrowBatch;

constexpr size_t kBlockBytes = 1 << 19;

// Whole records, still in their table's format. One thread cuts blocks, and many parse them.
struct Block {
  std::string bytes;
  std::shared_ptr<const ArrowBatch> batch;  // In place of the bytes, for a table with types.
  int64_t first_line = 1;
  bool is_last = false;

  NumberStyle style;
  int64_t decimal_line = 0;  // The line that settled the decimal mark, if one did.
};

// Its views last until the parser's next record.
struct Record {
  int64_t line = 0;
  // One for each column. A table with types fills only those that are needed: see Table::need.
  std::span<const std::string_view> cells;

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

struct RowInfo {
  int64_t line = 0;
  std::string id;
  std::string label;
};

// Some neighbouring rows. Its views last until the parser's next batch.
struct ParsedBatch {
  ColumnBatch fields;                       // A column for each field of the schema.
  std::map<int64_t, std::string> problems;  // By row: why its cells cannot be trusted.
};

class BatchParser {
 public:
  virtual ~BatchParser() = default;

  virtual void start(const Block& block) = 0;
  // Fills the batch, which comes with no rows, and as many of `rows`. It adds none after the
  // block's last. Where it cannot go on it throws, and the batch has the rows before that.
  virtual void next(std::span<RowInfo> rows, ParsedBatch& batch, Remarks& remarks) = 0;
};

// A table being read for one schema, in constant memory. Errors name the place but not the file.
class Table {
 public:
  virtual ~Table() = default;

  const TableOptions& options() const { return options_; }
  const Header& header() const { return header_; }
  const ColumnMap& columns() const { return columns_; }

  // Before the first read: asks for the cells of a column that columns() does not name.
  virtual void need(int32_t /*column*/) {}

  // False at the end. One thread at a time, for these three.
  bool read(Block& block);
  // From 0 to 1, or negative where the size is unknown.
  virtual double share_read() const = 0;
  // What has been inferred so far that the user should know.
  virtual std::vector<std::string> notes() const = 0;

  // A parser must not outlive its table.
  virtual std::unique_ptr<RecordParser> make_parser() const = 0;
  virtual std::unique_ptr<BatchParser> make_batch_parser() const;
  // What Record::line counts.
  virtual std::string_view unit() const { return "line"; }
  // String, or the type of integers that the column of ids has and that results should keep.
  virtual DType id_type() const { return DType::String; }

 protected:
  Table(const RowSchema& schema, TableOptions options);

  // Sets all of the block but for those parts of its style that the options give.
  virtual bool read_block(Block& block) = 0;
  // False if there is no need to search the block's numbers for the sign of a currency.
  virtual bool may_hold_money(const Block& block) const { return currencies_in(block.bytes) != 0; }

  const RowSchema& schema_;
  TableOptions options_;
  Header header_;
  ColumnMap columns_;

 private:
  Currencies first_currency(const Block& block) const;

  std::optional<Currencies> currencies_;
};

// What messages call a table's file, or a table that has been lent (lent_tables.h).
std::string table_name(const std::string& path);

// Opens a file in any format that Tael reads, told apart by content, or a folder of Parquet files.
// "-" is standard input. The schema must outlive the table.
std::unique_ptr<Table> open_table(const std::string& path, const RowSchema& schema,
                                  const TableOptions& given);

}  // namespace tael
