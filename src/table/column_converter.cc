#include "table/column_converter.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "table/convert.h"
#include "table/plain_number.h"

namespace tael {
namespace {

// All the columns of so many rows are read before the next, so that those rows stay in the cache.
constexpr int64_t kTileRows = 128;

template <class From, class To>
void copy_as_floats(const ColumnView& source, int64_t first, int64_t rows, std::byte* to,
                    int64_t to_stride) {
  const std::byte* from = source.at(first);
  const int64_t width = source.width;
  const int64_t row_stride = source.row_stride;
  const int64_t column_stride = source.column_stride;
  const auto value_at = [&](int64_t row, int64_t column) {
    return static_cast<To>(
        *reinterpret_cast<const From*>(from + row * row_stride + column * column_stride));
  };
  const auto target_at = [&](int64_t row) { return reinterpret_cast<To*>(to + row * to_stride); };
  if (width == 1) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; ++row) *target_at(row) = value_at(row, 0);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      To* target = target_at(row);
      for (int64_t column = 0; column < width; ++column) target[column] = value_at(row, column);
    }
  }
  if (source.missing == nullptr) return;
  for (int64_t row = 0; row < rows; ++row) {
    if (source.missing[first + row] != 0) *target_at(row) = NAN;
  }
}

// Stores a number of the type `from`, and returns what is wrong with it, or nothing.
std::string store_checked(long double number, DType from, DType to, void* element) {
  if (to == DType::String) return "the model takes text here, not a number";
  if (!store_number(number, to, element)) {
    if (std::isnan(number)) return why_it_cannot_be_missing(to);
    return fmt::format("{} is not a whole number that {} holds exactly",
                       static_cast<double>(number), dtype_name(to));
  }
  if (!has_lost_digits(number, from, to)) return {};
  return fmt::format(
      "{} may have lost digits as a {}: keep the column as integers, such as pandas' Int64",
      static_cast<double>(number), dtype_name(from));
}

}  // namespace

void ColumnConverter::start(const ColumnBatch& batch, NumberStyle style) {
  style_ = style;
  sources_.clear();
  entries_.clear();
  has_stale_entries_ = true;
  int32_t field = 0;
  for (const ColumnView& column : batch.columns) {
    sources_.push_back({column, field, entries_.size()});
    if (column.dictionary) entries_.resize(entries_.size() + column.dictionary->size() + 1);
    field += static_cast<int32_t>(column.width);
  }
}

void ColumnConverter::clear() {
  rows_ = 0;
  cells_.clear();
}

void ColumnConverter::append(int64_t first, int64_t rows, CellTroubles& troubles) {
  // Rows that are held may still point to the texts of an earlier batch's entries.
  if (std::exchange(has_stale_entries_, false) && rows_ == 0) entry_cells_.clear();
  inputs_.reserve(rows_ + rows);
  for (int64_t done = 0; done < rows; done += kTileRows) {
    for (const Source& source : sources_) {
      const Tile tile{source, first + done, std::min(kTileRows, rows - done), rows_ + done,
                      troubles};
      const Field* fields = &schema_.fields()[source.field];
      const auto is_encoded = [](const Field& field) { return field.encoded != nullptr; };
      if (source.dictionary) {
        read_codes(tile);
      } else if (source.dtype == DType::String) {
        for (int32_t column = 0; column < source.width; ++column) read_texts(tile, column);
      } else if (is_float(fields->dtype) && !is_half(source.dtype) &&
                 std::none_of(fields, fields + source.width, is_encoded)) {
        read_floats(tile);
      } else {
        for (int32_t column = 0; column < source.width; ++column) read_numbers(tile, column);
      }
    }
  }
  rows_ += rows;
}

void ColumnConverter::read_floats(const Tile& tile) {
  const InputTensors::Place& place = inputs_.place_of(tile.source.field);
  visit_number(tile.source.dtype, [&]<class From>(From) {
    visit_float(schema_.fields()[tile.source.field].dtype, [&]<class To>(To) {
      copy_as_floats<From, To>(tile.source, tile.first, tile.rows, place.at(tile.target_row),
                               place.stride);
    });
  });
}

void ColumnConverter::read_numbers(const Tile& tile, int32_t column) {
  const Source& source = tile.source;
  const Field& field = schema_.fields()[source.field + column];
  const InputTensors::Place& place = inputs_.place_of(source.field + column);
  for (int64_t i = 0; i < tile.rows; ++i) {
    const int64_t row = tile.first + i;
    const long double number =
        source.is_missing(row) ? NAN : number_at({source.dtype, {}, source.at(row, column)}, 0);
    note({store_checked(number, source.dtype, field.dtype, place.at(tile.target_row + i)),
          field.encoded && !field.encoded->contains(static_cast<double>(number))},
         tile, i, source.field + column);
  }
}

void ColumnConverter::read_texts(const Tile& tile, int32_t column) {
  const int32_t field = tile.source.field + column;
  const InputTensors::Place place = inputs_.place_of(field);
  const DecimalMark mark = style_.mark;
  for (int64_t i = 0; i < tile.rows; ++i) {
    const std::string_view text = tile.source.text_at(tile.first + i, column);
    std::byte* element = place.at(tile.target_row + i);
    if (!store_plain_number(text, mark, place.plain_type, element)) [[unlikely]]
      note(cells_.read(schema_.fields()[field], text, style_, element), tile, i, field);
  }
}

void ColumnConverter::read_codes(const Tile& tile) {
  const Source& source = tile.source;
  const Field& field = schema_.fields()[source.field];
  const InputTensors::Place& place = inputs_.place_of(source.field);
  const size_t size = element_size(field.dtype);
  for (int64_t i = 0; i < tile.rows; ++i) {
    const auto code = *reinterpret_cast<const uint32_t*>(source.at(tile.first + i));
    Entry& entry = entries_[source.first_entry + std::min<size_t>(code, source.dictionary->size())];
    if (!std::exchange(entry.is_read, true))
      entry.verdict =
          entry_cells_.read(field, source.text_at(tile.first + i), style_, entry.element);
    std::memcpy(place.at(tile.target_row + i), entry.element, size);
    note(entry.verdict, tile, i, source.field);
  }
}

// `row` counts from the start of the tile.
void ColumnConverter::note(const CellReader::Verdict& verdict, const Tile& tile, int64_t row,
                           int32_t field) {
  if (verdict.is_unknown) tile.troubles.unknown.push_back({tile.first + row, field});
  if (verdict.problem.empty()) return;
  std::memset(inputs_.place_of(field).at(tile.target_row + row), 0,
              element_size(schema_.fields()[field].dtype));
  tile.troubles.bad.try_emplace(tile.first + row, BadCell{field, verdict.problem});
}

}  // namespace tael
