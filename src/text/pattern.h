#pragma once

#include <string_view>

#include "base/function_ref.h"
#include "text/steps.h"

namespace tael::text {

// Throws InvalidModel, with PCRE2's reason, unless the pattern compiles.
void check_regex(std::u32string_view pattern);

// Calls visit(start, end, is_match) for the step's matches and the stretches between them, in
// order, for as long as it returns true. False if it did not, or a regular expression gave up.
bool for_each_segment(const Step& step, std::u32string_view text,
                      FunctionRef<bool(size_t, size_t, bool)> visit);

}  // namespace tael::text
