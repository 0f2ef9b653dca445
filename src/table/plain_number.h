#pragma once

#include <string_view>

#include <fast_float/fast_float.h>

namespace tael {

// The fast path of parse_number: all of `text` is a number with no separator and no space.
inline bool parse_plain_number(std::string_view text, char decimal_mark, double& number) {
  const char* start = text.data();
  const char* end = start + text.size();
  const auto [stop, error] = fast_float::from_chars_advanced(
      start, end, number, fast_float::parse_options(fast_float::general, decimal_mark));
  return error == std::errc() && stop == end;
}

}  // namespace tael
