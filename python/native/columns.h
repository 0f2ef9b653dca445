#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "table/row_batch.h"

// Columns in memory, turned into a model's inputs a block of rows at a time. Nothing here touches
// the interpreter.

namespace tael::python {

// The distinct texts of one column, each read once as a table's cell would be.
class Dictionary {
 public:
  struct Entry {
    int64_t element = -1;  // Or -1, with a problem.
    std::string problem;
    bool is_unknown = false;  // A category that the model takes as missing.
  };

  // `column` has this column as its one field, and must outlive the dictionary.
  Dictionary(const RowSchema& column, std::span<const std::string_view> texts);

  // A code that is not the index of a text is a missing value.
  const Entry& operator[](int32_t code) const {
    return entries_[std::min<size_t>(static_cast<uint32_t>(code), entries_.size() - 1)];
  }
  const std::byte* elements() const { return elements_; }

 private:
  RowBatch batch_;
  std::vector<Entry> entries_;
  const std::byte* elements_ = nullptr;
};

// Where the values of some fields lie. The fields are neighbours within one input.
struct Source {
  int32_t field = 0;  // The first.
  int64_t width = 1;

  DType dtype = DType::F32;
  const std::byte* data = nullptr;
  int64_t row_stride = 0;  // In bytes.
  int64_t column_stride = 0;
  const Dictionary* dictionary = nullptr;  // If there is one, the values are its I32 codes.
};

// What went wrong with single rows of a call.
struct Troubles {
  std::map<int64_t, std::string> failures;    // By row.
  std::map<int32_t, int64_t> unknown_counts;  // By field.
};

class ColumnBlock {
 public:
  // The schema must outlive the block.
  explicit ColumnBlock(const RowSchema& schema);

  // The model's inputs for these rows, valid until the next call. A bad cell is read as zero.
  std::span<const TensorView> read(std::span<const Source> sources, int64_t first, int64_t rows,
                                   Troubles& troubles);

 private:
  void read_source(const Source& source, int64_t first, int64_t rows, Troubles& troubles);

  const RowSchema& schema_;
  int64_t capacity_ = 0;
  std::vector<Buffer> memory_;
  std::vector<TensorView> tensors_;
};

}  // namespace tael::python
