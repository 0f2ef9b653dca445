#pragma once

#include "ir/formula.h"

namespace tael {

// The result of one term of a formula on known operands. All are kept as a Formula's constants are.
uint64_t fold_term(const Formula& formula, Formula::Term term, std::span<const uint64_t> operands);

}  // namespace tael
