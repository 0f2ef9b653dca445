#pragma once

#include <cmath>
#include <string_view>

#include <fast_float/fast_float.h>

#include "table/numbers.h"
#include "tael/tensor.h"

namespace tael {

// The fast path of parse_number: all of `text` is a number with no separator and no space.
inline bool parse_plain_number(std::string_view text, char decimal_mark, double& number) {
  const char* start = text.data();
  const char* end = start + text.size();
  const auto [stop, error] = fast_float::from_chars_advanced(
      start, end, number, fast_float::parse_options(fast_float::general, decimal_mark));
  return error == std::errc() && stop == end;
}

// The fast path of CellReader: the type is F32 or F64, and the text is such a number or is empty.
inline bool store_plain_number(std::string_view text, DecimalMark mark, DType dtype,
                               void* element) {
  double number = NAN;
  if (dtype != DType::F32 && dtype != DType::F64) return false;
  if (!text.empty() && !parse_plain_number(text, mark == DecimalMark::Comma ? ',' : '.', number))
    return false;
  if (dtype == DType::F32)
    *static_cast<float*>(element) = static_cast<float>(number);
  else
    *static_cast<double*>(element) = number;
  return true;
}

}  // namespace tael
