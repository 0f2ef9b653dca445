#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Numbers as people and spreadsheets write them. Nothing here allocates.

namespace tael {

enum class DecimalMark : uint8_t {
  Point,      // 1,234.5
  Comma,      // 1.234,5
  PointOnly,  // 1234.5, as in JSON: a comma is neither mark nor separator.
};

// Empty, NA, null and their like.
bool means_missing(std::string_view text);

// The nearest float64. Takes thousands separators in their proper places, (1) and 1- for -1, the
// typographic minus, full-width digits, true and false.
std::optional<double> parse_number(std::string_view text, DecimalMark mark);

// As parse_number, but exact for every 64-bit integer. Empty for a number too large to be known
// exactly, such as 1.2e18.
std::optional<long double> parse_exact_number(std::string_view text, DecimalMark mark);

// Under either mark.
bool is_number(std::string_view text);

}  // namespace tael
