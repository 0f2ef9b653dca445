#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "table/column_batch.h"
#include "table/row_batch.h"

namespace tael {

// What went wrong with single rows.
struct RowTroubles {
  std::map<int64_t, std::string> failures;    // By row.
  std::map<int32_t, int64_t> unknown_counts;  // Of categories, by field.
};

// Turns a table in memory into a model's inputs, some rows at a time.
class ColumnReader {
 public:
  // The schema must outlive the reader.
  explicit ColumnReader(const RowSchema& schema);

  // The columns are the schema's fields, in order. One that is wider than 1 holds neighbours within
  // one input. The table must last until the next call.
  void start(const ColumnBatch& table);

  // The model's inputs for these rows, valid until the next call. A bad cell is read as zero.
  std::span<const TensorView> read(int64_t first, int64_t rows, RowTroubles& troubles);

 private:
  // The distinct texts of one column, each read once as a file's cell would be.
  class Dictionary {
   public:
    struct Entry {
      int64_t element = -1;  // Or -1, with a problem.
      std::string problem;
      bool is_unknown = false;
    };

    Dictionary(RowSchema column, std::span<const std::string_view> texts);
    Dictionary(const Dictionary&) = delete;

    const Entry& operator[](int32_t code) const {
      return entries_[std::min<size_t>(static_cast<uint32_t>(code), entries_.size() - 1)];
    }
    const std::byte* elements() const { return elements_; }

   private:
    RowSchema column_;
    RowBatch batch_;
    std::vector<Entry> entries_;
    const std::byte* elements_ = nullptr;
  };

  struct Source : ColumnView {
    int32_t field = 0;  // The first.
    const Dictionary* texts = nullptr;
  };

  void read_source(const Source& source, int64_t first, int64_t rows, RowTroubles& troubles);

  const RowSchema& schema_;
  std::deque<Dictionary> dictionaries_;
  std::vector<Source> sources_;
  int64_t capacity_ = 0;
  std::vector<Buffer> memory_;
  std::vector<TensorView> tensors_;
};

}  // namespace tael
