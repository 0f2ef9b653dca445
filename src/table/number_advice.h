#pragma once

#include <string>
#include <string_view>

#include "table/table.h"

namespace tael {

// For a cell of this block that is no number, but would be one under another setting: what is in
// doubt, and the setting that settles it. Empty for any other cell.
std::string advice_on_number(std::string_view cell, const Block& block,
                             const TableOptions& options);

// The same, in a word, for a cell that was read with no settings at all.
std::string_view setting_that_reads(std::string_view cell);

}  // namespace tael
