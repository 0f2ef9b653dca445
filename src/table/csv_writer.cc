#include "table/csv_writer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/strings.h"
#include "table/convert.h"

namespace tael {
namespace {

template <class Number>
void append_number(Number number, std::string& csv) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (std::isnan(number)) number = std::abs(number);  // Never "-nan".
  }
  std::array<char, 32> digits;
  csv.append(digits.data(), std::to_chars(digits.begin(), digits.end(), +number).ptr);
}

}  // namespace

void append_csv_cell(std::string_view text, std::string& csv) {
  const auto is_special = [](char c) { return c == ',' || c == '"' || c == '\n' || c == '\r'; };
  if (std::ranges::none_of(text, is_special) && trim(text).size() == text.size()) {
    csv += text;
    return;
  }
  csv += '"';
  for (const char c : text) csv.append(c == '"' ? 2 : 1, c);
  csv += '"';
}

void append_inert_csv_cell(std::string_view text, std::string& csv) {
  const bool could_run = trim(text).find_first_of("=+-@\r\n") == 0 || text.starts_with('\t');
  const bool is_digits = text.find_first_not_of("0123456789.", 1) == std::string_view::npos;
  if (!could_run || (text[0] == '-' && is_digits)) return append_csv_cell(text, csv);
  append_csv_cell("'" + std::string(text), csv);
}

void append_csv_cell(const TensorView& tensor, int64_t index, std::string& csv) {
  if (tensor.dtype == DType::String)
    return append_csv_cell(tensor.values<std::string_view>()[index], csv);
  if (is_half(tensor.dtype))
    return append_number(static_cast<float>(number_at(tensor, index)), csv);
  visit_number(tensor.dtype,
               [&]<class T>(T) { append_number(static_cast<const T*>(tensor.data)[index], csv); });
}

}  // namespace tael
