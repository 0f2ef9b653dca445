#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "table/column_converter.h"
#include "table/table.h"

namespace tael {

// Turns one thread's share of a table's blocks into tensors, and keeps what is known of each row.
class RowReader {
 public:
  // Both must outlive the reader.
  RowReader(const Table& table, const RowSchema& schema);

  // The block must last until read() returns false.
  void start(const Block& block);

  // Reads up to `most` rows, and stops after a bad one. False if the block has no more.
  bool read(int64_t most);

  // The rows just read.
  std::span<const RowInfo> rows() const { return std::span(rows_).subspan(first_, count_); }
  // What is wrong with the last of them, with its line and column, or empty.
  const std::string& problem() const { return problem_; }
  // The model's inputs for all the others.
  int64_t good_rows() const { return count_ - (problem_.empty() ? 0 : 1); }
  std::span<const TensorView> tensors() { return inputs_.tensors(first_, good_rows()); }

  Remarks& remarks() { return remarks_; }

 private:
  void fill(int64_t rows);
  void add_batch();
  std::string cell_of(int64_t row, int32_t field) const;
  std::string describe(int64_t row, const BadCell& bad) const;

  const Table& table_;
  const RowSchema& schema_;
  std::unique_ptr<BatchParser> parser_;
  const Block* block_ = nullptr;
  ParsedBatch parsed_;
  std::exception_ptr error_;  // It ended the block, and waits for the rows above it to be read.

  // The rows that have been converted. Those from first_ on, count_ of them, were just read.
  ColumnConverter inputs_;
  std::vector<RowInfo> rows_;  // Kept beyond those, for the memory of their strings.
  std::map<int64_t, std::string> problems_;
  int64_t first_ = 0;
  int64_t count_ = 0;
  std::string problem_;
  Remarks remarks_;
};

}  // namespace tael
