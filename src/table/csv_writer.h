#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tael/tensor.h"

namespace tael {

// In quotes only if it would not read back without them. Text that a spreadsheet would run as a
// formula gets a ' first, which keeps it text there.
void append_csv_cell(std::string_view text, std::string& csv);

// The text that append_csv_cell was given, so that an id which Tael wrote still matches.
std::string_view without_formula_guard(std::string_view cell);

// A number has the fewest digits that read back, in its own type, as exactly itself.
void append_csv_cell(const TensorView& tensor, int64_t index, std::string& csv);

}  // namespace tael
