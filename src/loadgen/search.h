#pragma once

#include "base/function_ref.h"

namespace tael::loadgen {

// The highest rate that `holds`, to within 5%, found by doubling or halving from `first` and then
// by bisection. Zero if not even one request a second does.
double find_highest_rate(double first, FunctionRef<bool(double rate)> holds);

}  // namespace tael::loadgen
