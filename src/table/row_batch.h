#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/row_schema.h"

namespace tael {

struct BadCell {
  int32_t field = 0;
  std::string reason;  // "'abc' is not a number".
};

// Rows, collected as the tensors that a model takes. It allocates only to grow.
//
// For an object with named members, put the text of each at RowSchema::find(name) in a row of
// default string_views, and add that row under DecimalMark::PointOnly.
class RowBatch {
 public:
  // The schema must outlive the batch.
  explicit RowBatch(const RowSchema& schema);

  // Takes a cell for each field; a default string_view is missing. A number for a float32 input is
  // read as float64 and then narrowed, as pandas does. A row with a bad cell is not added.
  std::optional<BadCell> add_row(std::span<const std::string_view> cells, DecimalMark mark);

  // As for a plain array in the training libraries, a category's number is its index.
  std::optional<BadCell> add_row(std::span<const long double> numbers);

  // The fields of the last row whose category the model does not know, and scores all the same.
  std::span<const int32_t> unknown_fields() const { return unknown_fields_; }

  int64_t rows() const { return rows_; }
  void clear();

  // The model's inputs, valid until the batch is next used. A model that does not batch rows must
  // be given one at a time.
  std::span<const TensorView> tensors();

 private:
  // Where a field's elements go.
  struct Target {
    std::byte* first = nullptr;
    int64_t stride = 0;
    DType plain_type = DType::String;  // F32 or F64 if the field takes any number as it is.
  };

  void start_row();
  void* element_of(int32_t field) const {
    return targets_[field].first + rows_ * targets_[field].stride;
  }

  // Each returns what is wrong, or nothing.
  std::string store(int32_t field, std::string_view text, DecimalMark mark);
  std::string store_category(int32_t field, std::string_view text, DecimalMark mark);
  void note_if_unknown(int32_t field, long double number);
  std::string store_missing(int32_t field);
  void store_text(int32_t field, std::string_view text);

  const RowSchema& schema_;
  int64_t rows_ = 0;
  int64_t capacity_ = 0;
  std::vector<Buffer> memory_;
  std::vector<Target> targets_;
  std::deque<std::string> texts_;  // A deque never moves them.
  size_t texts_used_ = 0;
  std::vector<int32_t> unknown_fields_;
  std::string respelled_;
  std::vector<TensorView> views_;
};

}  // namespace tael
