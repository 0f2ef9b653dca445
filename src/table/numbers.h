#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Numbers as people and spreadsheets write them. Nothing here allocates.

namespace tael {

enum class DecimalMark : uint8_t {
  Point,      // 1,234.5
  Comma,      // 1.234,5
  PointOnly,  // 1234.5, as in JSON: a comma is neither mark nor separator, but in $1,234.
};

// What 33% is.
enum class Percent : uint8_t {
  Unknown,   // No number.
  Fraction,  // 0.33
  Points,    // 33
};

// A set of the currency signs $, €, £, ¥, ₹ and ₩, with a bit for each.
using Currencies = uint8_t;
Currencies currencies_in(std::string_view text);

// How one table writes its numbers.
struct NumberStyle {
  // NOLINTNEXTLINE(google-explicit-constructor): most callers know only the mark.
  NumberStyle(DecimalMark decimal_mark = DecimalMark::PointOnly) : mark(decimal_mark) {}
  // It takes percentages and every currency, for a caller that asks only if a text is a number.
  static NumberStyle lenient(DecimalMark mark);

  DecimalMark mark;
  Percent percent = Percent::Unknown;
  Currencies currencies = 0;  // The signs that may stand beside a number.
  bool yes_no = false;        // Y is 1, and N is 0.
};

// Empty, NA, null and their like.
bool means_missing(std::string_view text);

// True, yes or Y, and their opposites, in any case.
std::optional<bool> parse_truth(std::string_view text);

// The nearest float64. Takes thousands separators in their proper places, (1) and 1- for -1, the
// typographic minus, full-width digits, true and false.
std::optional<double> parse_number(std::string_view text, NumberStyle style);

// As parse_number, but exact for every 64-bit integer. Empty for a number too large to be known
// exactly, such as 1.2e18.
std::optional<long double> parse_exact_number(std::string_view text, NumberStyle style);

// Under either mark, and perhaps as a percentage or as money.
bool is_number(std::string_view text);

}  // namespace tael
