#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "table/arrow_data.h"
#include "table/column_batch.h"

namespace tael {

// A column of a table that Tael makes.
struct TableColumn {
  // What an I64 counts: microseconds since 1970 began in UTC, or microseconds.
  enum class Meaning : uint8_t { Plain, Timestamp, Elapsed };

  std::string name;
  DType dtype = DType::String;
  Meaning meaning = Meaning::Plain;
};

// Collects values as one of Arrow's arrays. Halves are widened to float32.
class ColumnBuilder {
 public:
  explicit ColumnBuilder(TableColumn column);

  void append_null();
  // To a column of integers, such as one of ids, the text gives its digits. Any other column of
  // numbers takes only an empty text, as a null.
  void append_text(std::string_view text);
  // The value must have the column's own type.
  template <class T>
  void append_number(T value) {
    values_.append(reinterpret_cast<const char*>(&value), sizeof value);
    is_null_.push_back(0);
  }
  // One of the view's neighbours, which is text or has the column's own type.
  void append(const ColumnView& view, int64_t column, int64_t rows);

  int64_t size() const { return std::ssize(is_null_); }
  // Leaves the builder empty.
  ArrowColumn finish();

 private:
  TableColumn column_;
  std::vector<uint8_t> is_null_;
  std::string values_;               // The elements, with a byte for each bool, or all the texts.
  std::vector<int64_t> offsets_{0};  // Of the texts.
};

}  // namespace tael
