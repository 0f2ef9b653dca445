#include "table/column_reader.h"

#include <cmath>
#include <cstring>

#include "table/convert.h"

namespace tael {
namespace {

// Rows of a source, and the place in a tensor that they go to.
struct Transfer {
  const ColumnView& source;
  const std::byte* from;
  std::byte* to;
  int64_t to_stride;
  int64_t rows;
};

template <class From, class To>
void copy_as_floats(const Transfer& transfer) {
  const auto [source, from, to, to_stride, rows] = transfer;
  const int64_t width = source.width;
  const int64_t row_stride = source.row_stride;
  const int64_t column_stride = source.column_stride;
  for (int64_t row = 0; row < rows; ++row) {
    auto* target = reinterpret_cast<To*>(to + row * to_stride);
    const std::byte* values = from + row * row_stride;
    for (int64_t column = 0; column < width; ++column)
      target[column] =
          static_cast<To>(*reinterpret_cast<const From*>(values + column * column_stride));
  }
}

std::string why_it_does_not_fit(long double number, DType dtype) {
  if (std::isnan(number)) {
    return fmt::format("the value is missing, and the model's {} input has no way to say so",
                       dtype_name(dtype));
  }
  return fmt::format("{} is not a whole number that {} holds exactly", static_cast<double>(number),
                     dtype_name(dtype));
}

std::string why_it_is_in_doubt(long double number, DType dtype) {
  return fmt::format(
      "{} may have lost digits as a {}: keep the column as integers, such as pandas' Int64",
      static_cast<double>(number), dtype_name(dtype));
}

}  // namespace

ColumnReader::Dictionary::Dictionary(RowSchema column, std::span<const std::string_view> texts)
    : column_(std::move(column)), batch_(column_), entries_(texts.size() + 1) {
  for (size_t code = 0; code < entries_.size(); ++code) {
    const std::string_view text = code < texts.size() ? texts[code] : std::string_view();
    if (std::optional<BadCell> bad = batch_.add_row({&text, 1}, DecimalMark::PointOnly))
      entries_[code].problem = std::move(bad->reason);
    else
      entries_[code] = {batch_.rows() - 1, "", !batch_.unknown_fields().empty()};
  }
  elements_ = static_cast<const std::byte*>(batch_.tensors()[0].data);
}

ColumnReader::ColumnReader(const RowSchema& schema)
    : schema_(schema), memory_(schema.slots().size()), tensors_(schema.slots().size()) {}

void ColumnReader::start(const ColumnBatch& table) {
  dictionaries_.clear();
  sources_.clear();
  int32_t field = 0;
  for (const ColumnView& column : table.columns) {
    sources_.push_back({column, field});
    if (column.dictionary)
      sources_.back().texts = &dictionaries_.emplace_back(schema_.only(field), *column.dictionary);
    field += static_cast<int32_t>(column.width);
  }
}

std::span<const TensorView> ColumnReader::read(int64_t first, int64_t rows, RowTroubles& troubles) {
  for (size_t input = 0; input < tensors_.size(); ++input) {
    const RowSchema::Slot& slot = schema_.slots()[input];
    if (rows > capacity_)
      memory_[input] = Buffer::allocate(rows * byte_size(slot.dtype, slot.row_shape));
    tensors_[input] = {slot.dtype, slot.row_shape, memory_[input].data()};
    if (slot.stacks) tensors_[input].shape[0] = rows;
  }
  capacity_ = std::max(capacity_, rows);
  for (const Source& source : sources_) read_source(source, first, rows, troubles);
  return tensors_;
}

void ColumnReader::read_source(const Source& source, int64_t first, int64_t rows,
                               RowTroubles& troubles) {
  const Field& field = schema_.fields()[source.field];
  const auto size = static_cast<int64_t>(element_size(field.dtype));
  const Transfer transfer{source, source.data + first * source.row_stride,
                          memory_[field.input].data() + field.element * size,
                          schema_.slots()[field.input].row_shape.elements() * size, rows};
  for (int32_t column = 0; column < source.width && source.texts == nullptr; ++column) {
    const EncodedNumbers* encoded = schema_.fields()[source.field + column].encoded.get();
    for (int64_t row = first; encoded != nullptr && row < first + rows; ++row) {
      const long double number = number_at({source.dtype, {}, source.at(row, column)}, 0);
      if (!encoded->contains(static_cast<double>(number)))
        ++troubles.unknown_counts[source.field + column];
    }
  }
  if (source.texts == nullptr && is_float(field.dtype) && !is_half(source.dtype)) {
    return visit_number(source.dtype, [&]<class From>(From) {
      visit_float(field.dtype, [&]<class To>(To) { copy_as_floats<From, To>(transfer); });
    });
  }

  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < source.width; ++column) {
      const std::byte* from =
          transfer.from + row * source.row_stride + column * source.column_stride;
      std::byte* to = transfer.to + row * transfer.to_stride + column * size;
      const auto refuse = [&](const std::string& problem) {
        std::memset(to, 0, size);
        const std::string& name = schema_.fields()[source.field + column].name;
        troubles.failures.try_emplace(first + row,
                                      fmt::format("column {}: {}", in_quotes(name), problem));
      };
      if (source.texts == nullptr) {
        const long double number = number_at({source.dtype, {}, from}, 0);
        if (!store_number(number, field.dtype, to))
          refuse(why_it_does_not_fit(number, field.dtype));
        else if (has_lost_digits(number, source.dtype, field.dtype))
          refuse(why_it_is_in_doubt(number, source.dtype));
        continue;
      }
      const Dictionary::Entry& entry = (*source.texts)[*reinterpret_cast<const int32_t*>(from)];
      if (entry.is_unknown) ++troubles.unknown_counts[source.field];
      if (entry.element < 0)
        refuse(entry.problem);
      else
        std::memcpy(to, source.texts->elements() + entry.element * size, size);
    }
  }
}

}  // namespace tael
