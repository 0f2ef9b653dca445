#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "table/row_schema.h"

namespace tael {

// The memory of a model's inputs, which a reader fills field by field. It allocates only to grow.
class InputTensors {
 public:
  // Where one field's elements go.
  struct Place {
    std::byte* first = nullptr;
    int64_t stride = 0;
    DType plain_type = DType::String;  // F32 or F64 if the field takes any number as it is.

    std::byte* at(int64_t row) const { return first + row * stride; }
  };

  // The schema must outlive this.
  explicit InputTensors(const RowSchema& schema);

  // Makes room for so many rows, and keeps those that are there.
  void reserve(int64_t rows) {
    if (rows > capacity_) grow(rows);
  }
  const Place& place_of(int32_t field) const { return places_[field]; }

  // Valid until this is next used. A model that does not batch rows must be given one at a time.
  std::span<const TensorView> views(int64_t first, int64_t rows);

 private:
  void grow(int64_t rows);

  const RowSchema& schema_;
  int64_t capacity_ = 0;
  std::vector<Buffer> memory_;
  std::vector<Place> places_;
  std::vector<TensorView> views_;
};

}  // namespace tael
