#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "table/remarks.h"
#include "table/row_batch.h"
#include "table/table.h"

namespace tael {

struct RowInfo {
  int64_t line = 0;
  std::string id;
  std::string label;
};

// Turns one thread's share of a table's blocks into tensors.
class RowReader {
 public:
  // Both must outlive the reader.
  RowReader(const Table& table, const RowSchema& schema);

  // The block must last until read() returns false.
  void start(const Block& block);

  // Reads up to `most` rows, and stops after a bad one. False if the block has no more.
  bool read(int64_t most);

  // The rows just read. All are in the batch, but for a bad last one.
  std::span<const RowInfo> rows() const { return std::span(rows_).first(row_count_); }
  RowBatch& batch() { return batch_; }
  // What is wrong with the last row, with its line and column, or empty.
  const std::string& problem() const { return problem_; }

  Remarks& remarks() { return remarks_; }

 private:
  void add_row();
  std::optional<BadCell> add_to_batch();
  void copy_cell(std::optional<int32_t> column, std::string& text) const;
  std::string describe(const BadCell& bad) const;
  void remark_on(const RowInfo& row);

  const Table& table_;
  const RowSchema& schema_;
  std::unique_ptr<RecordParser> parser_;
  const Block* block_ = nullptr;
  Record record_;
  std::vector<std::string_view> cells_;  // In the order of the fields.
  std::vector<long double> numbers_;

  std::vector<RowInfo> rows_;  // Kept beyond row_count_, for the memory of their strings.
  size_t row_count_ = 0;
  RowBatch batch_;
  std::string problem_;
  Remarks remarks_;
};

}  // namespace tael
