#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tael/tensor.h"

namespace tael {

// In quotes only if it would not read back without them.
void append_csv_cell(std::string_view text, std::string& csv);

// For a file that people open in a spreadsheet: text that it would run as a formula gets a ' first.
void append_inert_csv_cell(std::string_view text, std::string& csv);

// A number has the fewest digits that read back, in its own type, as exactly itself.
void append_csv_cell(const TensorView& tensor, int64_t index, std::string& csv);

}  // namespace tael
