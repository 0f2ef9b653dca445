#pragma once

#include <optional>
#include <string>
#include <string_view>

// Reading the files of lists and tables.

namespace tael::decision {

// As UTF-8 without a byte-order mark. Throws InvalidModel, giving the line, for other bytes: they
// would match nothing, and nobody would notice.
std::string decode_entries(std::string_view bytes);

// Empty for a code that only looks like a number: "007", or more digits than a float64 keeps apart.
std::optional<double> entry_number(std::string_view text);

}  // namespace tael::decision
