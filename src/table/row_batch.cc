#include "table/row_batch.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "table/convert.h"
#include "table/plain_number.h"

namespace tael {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

bool holds_fractions(DType dtype) { return is_float(dtype) || is_half(dtype); }

std::string does_not_fit(std::string_view text, DType dtype) {
  if (dtype == DType::Bool) return fmt::format("{} is not true, false, 1 or 0", in_quotes(text));
  return fmt::format("{} is not a whole number that {} holds exactly", in_quotes(text),
                     dtype_name(dtype));
}

}  // namespace

RowBatch::RowBatch(const RowSchema& schema)
    : schema_(schema),
      memory_(schema.slots().size()),
      targets_(schema.fields().size()),
      views_(schema.slots().size()) {}

void RowBatch::clear() {
  rows_ = 0;
  texts_used_ = 0;
}

void RowBatch::start_row() {
  unknown_fields_.clear();
  if (rows_ < capacity_) return;
  capacity_ = std::max<int64_t>(1, 2 * capacity_);
  for (size_t i = 0; i < memory_.size(); ++i) {
    const RowSchema::Slot& slot = schema_.slots()[i];
    Buffer larger = Buffer::allocate(capacity_ * byte_size(slot.dtype, slot.row_shape));
    std::ranges::copy(memory_[i].bytes(), larger.data());
    memory_[i] = std::move(larger);
  }
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Field& field = schema_.fields()[i];
    const Buffer& memory = memory_[field.input];
    targets_[i] = {.first = memory.data() + field.element * element_size(field.dtype),
                   .stride = static_cast<int64_t>(memory.size()) / capacity_,
                   .plain_type = field.categories || field.encoded ? DType::String : field.dtype};
  }
}

std::optional<BadCell> RowBatch::add_row(std::span<const std::string_view> cells,
                                         DecimalMark mark) {
  start_row();
  const char decimal = mark == DecimalMark::Comma ? ',' : '.';
  for (int32_t field = 0; field < std::ssize(cells); ++field) {
    const DType type = targets_[field].plain_type;
    double number = kNaN;
    if (is_float(type) &&
        (cells[field].empty() || parse_plain_number(cells[field], decimal, number))) [[likely]] {
      if (type == DType::F32)
        *static_cast<float*>(element_of(field)) = static_cast<float>(number);
      else
        *static_cast<double*>(element_of(field)) = number;
    } else if (std::string reason = store(field, cells[field], mark); !reason.empty()) {
      return BadCell{field, std::move(reason)};
    }
  }
  ++rows_;
  return std::nullopt;
}

std::optional<BadCell> RowBatch::add_row(std::span<const long double> numbers) {
  start_row();
  for (int32_t field = 0; field < std::ssize(numbers); ++field) {
    const DType dtype = schema_.fields()[field].dtype;
    if (dtype == DType::String) return BadCell{field, "the model takes text here, not a number"};
    if (!store_number(numbers[field], dtype, element_of(field)))
      return BadCell{field,
                     does_not_fit(fmt::format("{}", static_cast<double>(numbers[field])), dtype)};
    note_if_unknown(field, numbers[field]);
  }
  ++rows_;
  return std::nullopt;
}

std::string RowBatch::store(int32_t field, std::string_view text, DecimalMark mark) {
  const Field& about = schema_.fields()[field];
  if (about.categories) return store_category(field, text, mark);
  if (about.dtype == DType::String) {
    const std::optional<std::string_view> known =
        about.hashed ? about.hashed->find(text, respelled_) : text;
    if (!known) unknown_fields_.push_back(field);
    store_text(field, known.value_or(text));
    return {};
  }
  std::optional<long double> number;
  if (holds_fractions(about.dtype))
    number = parse_number(text, mark);
  else
    number = parse_exact_number(text, mark);
  note_if_unknown(field, number.value_or(kNaN));
  if (number && store_number(*number, about.dtype, element_of(field))) return {};
  if (means_missing(text)) return store_missing(field);
  if (about.dtype == DType::Bool || parse_number(text, mark))
    return does_not_fit(text, about.dtype);
  return fmt::format("{} is not a number", in_quotes(text));
}

std::string RowBatch::store_category(int32_t field, std::string_view text, DecimalMark mark) {
  const Field& about = schema_.fields()[field];
  const Categories& categories = *about.categories;
  int32_t index = categories.find(text, mark);
  // A tensor of text cannot say that a value is missing, except by a category that means so.
  if (index == Categories::kMissing && about.dtype == DType::String)
    index = categories.find_missing();
  if (index == Categories::kUnknown) {
    if (categories.rule() == UnknownCategory::Error) {
      return fmt::format("the model was not trained on the category {}; {}", in_quotes(text),
                         categories.advice_on(text));
    }
    unknown_fields_.push_back(field);
  }
  if (about.dtype == DType::String) {
    store_text(field, index >= 0 ? std::string_view(categories.names()[index]) : text);
    return {};
  }
  if (index < 0) return store_missing(field);
  if (store_number(index, about.dtype, element_of(field))) return {};
  return does_not_fit(std::to_string(index), about.dtype);
}

void RowBatch::note_if_unknown(int32_t field, long double number) {
  const std::shared_ptr<const EncodedNumbers>& encoded = schema_.fields()[field].encoded;
  if (encoded && !encoded->contains(static_cast<double>(number))) unknown_fields_.push_back(field);
}

std::string RowBatch::store_missing(int32_t field) {
  const DType dtype = schema_.fields()[field].dtype;
  if (store_number(kNaN, dtype, element_of(field))) return {};
  return fmt::format("the value is missing, and the model's {} input has no way to say so",
                     dtype_name(dtype));
}

void RowBatch::store_text(int32_t field, std::string_view text) {
  if (texts_used_ == texts_.size()) texts_.emplace_back();
  *static_cast<std::string_view*>(element_of(field)) = texts_[texts_used_++].assign(text);
}

std::span<const TensorView> RowBatch::tensors() {
  for (size_t i = 0; i < views_.size(); ++i) {
    const RowSchema::Slot& slot = schema_.slots()[i];
    views_[i] = {slot.dtype, slot.row_shape, memory_[i].data()};
    if (slot.stacks) views_[i].shape[0] = rows_;
  }
  return views_;
}

}  // namespace tael
