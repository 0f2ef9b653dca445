#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "table/column_map.h"

namespace tael {

// Works out a CSV file's decimal mark from its numbers. The first that only one mark explains, such
// as 0,5 or 1,234.5, settles it.
class DecimalEvidence {
 public:
  // The header must outlive this.
  DecimalEvidence(char delimiter, const Header& header) : delimiter_(delimiter), header_(header) {}

  // Takes a cell of a column of numbers. True once the mark is settled.
  bool add(std::string_view cell, int64_t line, int32_t column);

  // Empty if no cell depended on it. Throws InvalidArgument, ending in `remedy`, if one did and
  // nothing settled it.
  std::optional<DecimalMark> conclude(std::string_view remedy) const;
  // The line that the conclusion rests on, or 0.
  int64_t line() const { return line_; }

 private:
  char delimiter_;
  const Header& header_;
  std::optional<DecimalMark> settled_;
  int64_t line_ = 0;
  std::string doubt_;
};

}  // namespace tael
