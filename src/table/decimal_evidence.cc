#include "table/decimal_evidence.h"

#include <cmath>

namespace tael {

bool DecimalEvidence::add(std::string_view cell, int64_t line, int32_t column) {
  if (settled_) return true;
  if (cell.find_first_not_of("-0123456789") == cell.npos || means_missing(cell)) return false;
  const std::optional<double> with_point =
      parse_number(cell, NumberStyle::lenient(DecimalMark::Point));
  const std::optional<double> with_comma =
      parse_number(cell, NumberStyle::lenient(DecimalMark::Comma));
  if (with_point == with_comma) return false;
  if (!with_point || !with_comma) {
    settled_ = with_point ? DecimalMark::Point : DecimalMark::Comma;
    line_ = line;
    return true;
  }
  // Who separates cells with commas writes 1.234 for a fraction, unless a cell shows otherwise.
  // Money seldom has three decimals, so $1,234 is the larger number, and $1.234 is in doubt.
  const bool is_smaller_with_point = std::abs(*with_point) < std::abs(*with_comma);
  if (currencies_in(cell) != 0 ? !is_smaller_with_point
                               : delimiter_ == ',' && is_smaller_with_point) {
    if (line_ == 0) line_ = line;
  } else if (doubt_.empty()) {
    doubt_ =
        fmt::format("line {}, column {}: {} could be {} or {}, and no number near it shows which",
                    line, header_.describe(column), in_quotes(cell), *with_point, *with_comma);
  }
  return false;
}

std::optional<DecimalMark> DecimalEvidence::conclude(std::string_view remedy) const {
  if (settled_) return settled_;
  if (!doubt_.empty()) fail(ErrorCode::InvalidArgument, "{}. {}", doubt_, remedy);
  return line_ > 0 ? std::optional(DecimalMark::Point) : std::nullopt;
}

}  // namespace tael
