#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/cell_reader.h"
#include "table/input_tensors.h"

namespace tael {

// Rows that come one at a time, as a request's do, collected as the tensors that a model takes. It
// allocates only to grow.
//
// For an object with named members, put the text of each at RowSchema::find(name) in a row of
// default string_views, and add that row under DecimalMark::PointOnly.
class RowBatch {
 public:
  // The schema must outlive the batch.
  explicit RowBatch(const RowSchema& schema) : schema_(schema), inputs_(schema) {}

  // Takes a cell for each field, by the rules of CellReader. A row with a bad cell is not added.
  std::optional<BadCell> add_row(std::span<const std::string_view> cells, DecimalMark mark);

  // The fields of the last row whose category the model does not know, and scores all the same.
  std::span<const int32_t> unknown_fields() const { return unknown_fields_; }

  int64_t rows() const { return rows_; }
  void clear();

  // The model's inputs, valid until the batch is next used. A model that does not batch rows must
  // be given one at a time.
  std::span<const TensorView> tensors() { return inputs_.views(0, rows_); }

 private:
  const RowSchema& schema_;
  int64_t rows_ = 0;
  InputTensors inputs_;
  CellReader cells_;
  std::vector<int32_t> unknown_fields_;
};

}  // namespace tael
