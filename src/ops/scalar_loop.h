#pragma once

#include <cstdint>

#include "ir/formula.h"

namespace tael {

// out[i] = op(args[0][i], args[1][i], ...) for each i below `count`. `out` overlaps no argument.
using ScalarLoop = void (*)(void* out, const void* const* args, int64_t count);

// The plain loop for a term of a valid formula, other than an Input or a Constant.
ScalarLoop find_scalar_loop(const Formula& formula, const Formula::Term& term);

// The type of the term's last operand, which is the type that it computes in.
DType operand_type(const Formula& formula, const Formula::Term& term);

}  // namespace tael
