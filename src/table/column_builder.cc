#include "table/column_builder.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/strings.h"
#include "table/convert.h"

namespace tael {
namespace {

// A finished column, and the structs that describe it.
struct BuiltColumn {
  std::string name;
  std::vector<uint8_t> validity;
  std::vector<uint8_t> truths;
  std::string values;
  std::vector<int64_t> offsets;
  std::array<const void*, 3> buffers{};
  ArrowSchema type{};
  ArrowArray array{};
};

const char* arrow_format_of(const TableColumn& column) {
  if (column.meaning == TableColumn::Meaning::Timestamp) return "tsu:UTC";
  if (column.meaning == TableColumn::Meaning::Elapsed) return "tDu";
  // In the order of DType.
  constexpr const char* kFormats[] = {"b", "C", "c", "S", "s", "I", "i",
                                      "L", "l", "f", "f", "f", "g", "U"};
  return kFormats[static_cast<size_t>(column.dtype)];
}

// A bit for each byte, which is set where the byte is `wanted`.
std::vector<uint8_t> pack_bits(const auto& bytes, int wanted) {
  std::vector<uint8_t> bits(bytes.size() / 8 + 1);
  for (size_t i = 0; i < bytes.size(); ++i) bits[i / 8] |= (bytes[i] == wanted) << i % 8;
  return bits;
}

}  // namespace

ColumnBuilder::ColumnBuilder(TableColumn column) : column_(std::move(column)) {
  if (is_half(column_.dtype)) column_.dtype = DType::F32;
}

void ColumnBuilder::append_null() {
  if (column_.dtype == DType::String)
    offsets_.push_back(std::ssize(values_));
  else
    values_.append(element_size(column_.dtype), '\0');
  is_null_.push_back(1);
}

void ColumnBuilder::append_text(std::string_view text) {
  const auto append_digits = [&](auto integer) {
    const auto [stop, error] = std::from_chars(text.begin(), text.end(), integer);
    if (error != std::errc() || stop != text.end()) {
      fail(ErrorCode::InvalidArgument, "the column {} began with integers, and now has {}",
           in_quotes(column_.name), in_quotes(text));
    }
    append_number(integer);
  };
  if (column_.dtype == DType::String && text.data() != nullptr) {
    values_ += text;
    offsets_.push_back(std::ssize(values_));
    is_null_.push_back(0);
  } else if (text.empty()) {
    append_null();
  } else if (column_.dtype == DType::U64) {
    append_digits(uint64_t{0});
  } else {
    append_digits(int64_t{0});
  }
}

void ColumnBuilder::append(const ColumnView& view, int64_t column, int64_t rows) {
  if (view.dtype == DType::String || view.dictionary) {
    for (int64_t row = 0; row < rows; ++row) append_text(view.text_at(row, column));
    return;
  }
  const size_t size = element_size(column_.dtype);
  values_.resize(values_.size() + rows * size);
  char* target = values_.data() + values_.size() - rows * size;
  if (is_half(view.dtype)) {
    for (int64_t row = 0; row < rows; ++row)
      store_number(number_at({view.dtype, {}, view.at(row, column)}, 0), DType::F32,
                   target + row * size);
  } else {
    visit_number(view.dtype, [&]<class T>(T) {
      for (int64_t row = 0; row < rows; ++row)
        std::memcpy(target + row * sizeof(T), view.at(row, column), sizeof(T));
    });
  }
  if (view.missing == nullptr)
    is_null_.resize(is_null_.size() + rows);
  else
    is_null_.insert(is_null_.end(), view.missing, view.missing + rows);
}

ArrowColumn ColumnBuilder::finish() {
  const auto built = std::make_shared<BuiltColumn>();
  built->name = column_.name;
  built->values = std::exchange(values_, {});
  built->offsets = std::exchange(offsets_, {0});
  const int64_t nulls = std::ranges::count(is_null_, 1);
  if (nulls > 0) built->validity = pack_bits(is_null_, 0);
  if (column_.dtype == DType::Bool) built->truths = pack_bits(built->values, 1);

  const bool is_text = column_.dtype == DType::String;
  built->buffers[0] = nulls > 0 ? built->validity.data() : nullptr;
  built->buffers[1] = built->offsets.data();
  built->buffers[is_text ? 2 : 1] = built->values.data();
  if (column_.dtype == DType::Bool) built->buffers[1] = built->truths.data();
  built->type = {.format = arrow_format_of(column_),
                 .name = built->name.c_str(),
                 .flags = ARROW_FLAG_NULLABLE};
  built->array = {.length = size(),
                  .null_count = nulls,
                  .n_buffers = is_text ? 3 : 2,
                  .buffers = built->buffers.data()};
  is_null_.clear();
  return {{built, &built->type}, {built, &built->array}};
}

}  // namespace tael
