#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "table/arrow_data.h"
#include "tael/tensor.h"

namespace tael {

class JsonWriter;

// One of Arrow's arrays, read where it lies. Its producer has made sure that it is sound.
class ArrowValues {
 public:
  enum class Kind : uint8_t {
    Null,
    Bool,
    Number,
    Decimal,
    Text,
    Binary,
    Uuid,
    Date,
    TimeOfDay,
    Timestamp,
    Elapsed,
    Dictionary,
    List,  // A map is a list of pairs.
    Struct,
    Other,
  };

  // Both must outlive this. Without an array, only the type may be asked about.
  ArrowValues(const ArrowSchema& type, const ArrowArray* array);

  std::string_view name() const { return type_->name == nullptr ? "" : type_->name; }
  std::string_view format() const { return type_->format; }
  Kind kind() const { return kind_; }
  // Of a number, of a dictionary's codes, or of the count that a date or a time is.
  DType dtype() const { return dtype_; }
  // A struct's members, a list's elements, or a dictionary's values.
  const std::vector<ArrowValues>& children() const { return children_; }
  // Whether it, or a part of it, is of a type that has no reading here.
  bool has_unknown_type() const;

  int64_t size() const { return array_->length; }
  bool may_have_nulls() const { return kind_ == Kind::Null || validity_ != nullptr; }
  bool is_null(int64_t index) const {
    return validity_ != nullptr ? !bit_at(validity_, index) : kind_ == Kind::Null;
  }

  // For numbers that may have nulls: a byte for each from `first` on, which is 1 where it is null.
  void list_nulls(int64_t first, std::span<uint8_t> nulls) const;

  // The accessors below are for a value of the right kind that is not null.
  bool truth(int64_t index) const { return bit_at(buffer<uint8_t>(1), index); }
  const std::byte* element(int64_t index) const {
    return buffer<std::byte>(1) + (array_->offset + index) * width_;
  }
  int64_t integer(int64_t index) const;  // Also a dictionary's code.
  int64_t micros(int64_t index) const;   // Of any date or time.
  double decimal(int64_t index) const;   // The nearest float64.
  std::string_view bytes(int64_t index) const;
  // Where a struct's members have this value, and from where to where a list's elements lie.
  int64_t member_index(int64_t index) const { return array_->offset + index; }
  std::pair<int64_t, int64_t> elements(int64_t index) const;

  // The value as a cell of CSV would spell it, with a list or a struct as JSON. It is a view of the
  // array or of `scratch`, and a default view for a null or a NaN.
  std::string_view text(int64_t index, std::string& scratch) const;

 private:
  // How the bytes of a text, or the elements of a list, are found.
  enum class Layout : uint8_t { Fixed, Offsets32, Offsets64, Views };

  template <class T>
  const T* buffer(int64_t which) const {
    return static_cast<const T*>(array_->buffers[which]);
  }
  bool bit_at(const uint8_t* bits, int64_t index) const {
    const int64_t at = array_->offset + index;
    return (bits[at >> 3] >> (at & 7) & 1) != 0;
  }

  void read_format(std::string_view format);
  void read_time_format(std::string_view format);
  void append_decimal(int64_t index, std::string& text) const;
  void write_json(int64_t index, JsonWriter& json) const;

  const ArrowSchema* type_;
  const ArrowArray* array_;
  const uint8_t* validity_ = nullptr;  // Null if every value is there.
  Kind kind_ = Kind::Other;
  Layout layout_ = Layout::Fixed;
  DType dtype_ = DType::I64;
  int64_t width_ = 0;  // The bytes of an element, or the length of a fixed list.
  int32_t scale_ = 0;  // A decimal's digits after the point.
  int64_t nanos_in_unit_ = 1;
  bool has_zone_ = false;
  std::vector<ArrowValues> children_;
};

}  // namespace tael
