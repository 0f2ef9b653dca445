#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "table/row_schema.h"

namespace tael {

// Picks single rows out of a model's inputs.
class InputRows {
 public:
  explicit InputRows(const RowSchema& schema) : slots_(schema.slots()), row_(slots_.size()) {}

  // Throws InvalidArgument unless the inputs are whole rows, and as many of each.
  int64_t count(std::span<const TensorView> inputs) const;

  // Valid until the next call. Throws InvalidArgument if there is no such row.
  std::span<const TensorView> pick(std::span<const TensorView> inputs, int64_t row);

 private:
  std::vector<RowSchema::Slot> slots_;
  std::vector<TensorView> row_;
};

// Throws InvalidArgument, for a row of a reference group that the model cannot score.
[[noreturn]] void refuse_reference_row(int64_t row);

// Converts elements of any numeric type.
void copy_as_doubles(const TensorView& tensor, std::span<double> numbers);

}  // namespace tael
