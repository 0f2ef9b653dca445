#pragma once

#include <optional>
#include <span>

#include "decision/rules/term.h"

namespace tael::decision {

// Nearly every comparison is between numbers that lie far apart, and needs no fractions. This
// computes both in float64 with a bound on the error, and gives -1 or 1 as the first is less or
// greater on paper. It gives nothing where they are too close to tell, or either is not present.
std::optional<int> compare_by_estimate(const Term& a, const Term& b, std::span<const Value> slots);

}  // namespace tael::decision
