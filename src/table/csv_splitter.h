#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tael {

// Splits CSV text into records and cells, by RFC 4180 with these freedoms: a line may end in LF,
// CRLF or CR, spaces may stand around a quoted cell, and a quote within an unquoted cell is text.
class CsvSplitter {
 public:
  enum class Fault : uint8_t { None, TextAfterQuote, UnclosedQuote };

  explicit CsvSplitter(char delimiter) : delimiter_(delimiter) {}

  // The text must outlast its records.
  void start(std::string_view text, int64_t first_line);
  // Moves to the next record; false at the end. A blank line is one empty cell.
  bool next();

  // Valid until the next record.
  std::span<std::string_view> cells() { return {cells_.data(), cell_count_}; }
  bool was_quoted(size_t cell) const;
  int64_t line() const { return record_line_; }
  // Where the next record starts.
  size_t offset() const { return offset_; }

  Fault fault() const { return fault_; }
  size_t faulty_cell() const { return faulty_cell_; }
  // Throws InvalidArgument, with the place, if this record has one.
  void refuse_fault() const;

 private:
  uint64_t special_bytes(size_t at) const;
  bool is_padding(size_t from, size_t to) const;
  size_t read_quoted(size_t open);
  void end_record(size_t line_end);

  char delimiter_;
  std::string_view text_;
  size_t offset_ = 0;
  int64_t next_line_ = 1;

  int64_t record_line_ = 0;
  std::vector<std::string_view> cells_;
  size_t cell_count_ = 0;
  std::vector<size_t> quoted_cells_;
  std::string unescaped_;  // Never moves within a record.
  Fault fault_ = Fault::None;
  size_t faulty_cell_ = 0;
};

// The length of the whole records that `text` starts with, as CsvSplitter would find them.
size_t whole_csv_length(std::string_view text, char delimiter);

// Whether no cell has more than spaces in it.
bool are_blank(std::span<const std::string_view> cells);

}  // namespace tael
