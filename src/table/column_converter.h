#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "table/cell_reader.h"
#include "table/column_batch.h"
#include "table/input_tensors.h"

namespace tael {

// What there is to say of single cells. Rows count from the start of their ColumnBatch.
struct CellTroubles {
  struct Unknown {
    int64_t row = 0;
    int32_t field = 0;
  };

  std::map<int64_t, BadCell> bad;  // The first of each row.
  std::vector<Unknown> unknown;    // Categories. Within a field, the rows ascend.
};

// Turns column batches into a model's inputs. Every table takes this way, whatever its format.
class ColumnConverter {
 public:
  // The schema must outlive it.
  explicit ColumnConverter(const RowSchema& schema) : schema_(schema), inputs_(schema) {}

  // The columns are the schema's fields, in order. One that is wider than 1 holds neighbours within
  // one input. As for a plain array in the training libraries, a number in a field with categories
  // is the category's index. The batch must last for as long as rows are taken from it.
  void start(const ColumnBatch& batch, NumberStyle style = {});

  // Adds these rows of the batch to the inputs. A bad cell is read as zero.
  void append(int64_t first, int64_t rows, CellTroubles& troubles);
  void clear();

  int64_t rows() const { return rows_; }
  // Some of the rows that have been added, valid until this is next used.
  std::span<const TensorView> tensors(int64_t first, int64_t rows) {
    return inputs_.views(first, rows);
  }

 private:
  // A dictionary's text, which is read when a row first has it.
  struct Entry {
    bool is_read = false;
    alignas(std::string_view) std::byte element[sizeof(std::string_view)];
    CellReader::Verdict verdict;
  };

  struct Source : ColumnView {
    int32_t field = 0;       // The first.
    size_t first_entry = 0;  // With a dictionary. After its texts comes one for a missing value.
  };

  // Some rows of one source, and the row of the inputs that the first of them becomes.
  struct Tile {
    const Source& source;
    int64_t first;
    int64_t rows;
    int64_t target_row;
    CellTroubles& troubles;
  };

  void read_floats(const Tile& tile);
  void read_numbers(const Tile& tile, int32_t column);
  void read_texts(const Tile& tile, int32_t column);
  void read_codes(const Tile& tile);
  void note(const CellReader::Verdict& verdict, const Tile& tile, int64_t row, int32_t field);

  const RowSchema& schema_;
  InputTensors inputs_;
  int64_t rows_ = 0;
  CellReader cells_;

  NumberStyle style_;
  std::vector<Source> sources_;
  std::vector<Entry> entries_;
  CellReader entry_cells_;  // Its texts outlast clear(), for as long as an entry may be used.
  bool has_stale_entries_ = false;
};

}  // namespace tael
