#include "table/cell_reader.h"

#include <limits>

#include "table/convert.h"

namespace tael {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

std::string does_not_fit(std::string_view text, DType dtype) {
  if (dtype == DType::Bool) return fmt::format("{} is not true, false, 1 or 0", in_quotes(text));
  return fmt::format("{} is not a whole number that {} holds exactly", in_quotes(text),
                     dtype_name(dtype));
}

std::string store_missing(DType dtype, void* element) {
  return store_number(kNaN, dtype, element) ? std::string() : why_it_cannot_be_missing(dtype);
}

}  // namespace

std::string why_it_cannot_be_missing(DType dtype) {
  return fmt::format("the value is missing, and the model's {} input has no way to say so",
                     dtype_name(dtype));
}

CellReader::Verdict CellReader::read(const Field& field, std::string_view text, NumberStyle style,
                                     void* element) {
  if (field.categories) return read_category(field, text, style, element);
  if (field.dtype == DType::String) {
    const std::optional<std::string_view> known =
        field.hashed ? field.hashed->find(text, respelled_) : text;
    store_text(known.value_or(text), element);
    return {.is_unknown = !known};
  }
  style.yes_no |= field.dtype == DType::Bool;
  std::optional<long double> number;
  if (is_float(field.dtype) || is_half(field.dtype))
    number = parse_number(text, style);
  else
    number = parse_exact_number(text, style);
  const bool is_unknown =
      field.encoded && !field.encoded->contains(static_cast<double>(number.value_or(kNaN)));
  if (number && store_number(*number, field.dtype, element)) return {"", is_unknown};
  if (means_missing(text)) return {store_missing(field.dtype, element), is_unknown};
  if (field.dtype == DType::Bool || parse_number(text, style))
    return {does_not_fit(text, field.dtype)};
  return {fmt::format("{} is not a number", in_quotes(text))};
}

CellReader::Verdict CellReader::read_category(const Field& field, std::string_view text,
                                              NumberStyle style, void* element) {
  const Categories& categories = *field.categories;
  int32_t index = categories.find(text, style);
  // A tensor of text cannot say that a value is missing, except by a category that means so.
  if (index == Categories::kMissing && field.dtype == DType::String)
    index = categories.find_missing();
  Verdict verdict{.is_unknown = index == Categories::kUnknown};
  if (verdict.is_unknown && categories.rule() == UnknownCategory::Error) {
    return {fmt::format("the model was not trained on the category {}; {}", in_quotes(text),
                        categories.advice_on(text))};
  }
  if (field.dtype == DType::String)
    store_text(index >= 0 ? std::string_view(categories.names()[index]) : text, element);
  else if (index < 0)
    verdict.problem = store_missing(field.dtype, element);
  else if (!store_number(index, field.dtype, element))
    verdict.problem = does_not_fit(std::to_string(index), field.dtype);
  return verdict;
}

void CellReader::store_text(std::string_view text, void* element) {
  if (texts_used_ == texts_.size()) texts_.emplace_back();
  *static_cast<std::string_view*>(element) = texts_[texts_used_++].assign(text);
}

}  // namespace tael
