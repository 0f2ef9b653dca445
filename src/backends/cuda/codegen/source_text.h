#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ir/dim.h"
#include "ir/formula.h"
#include "ops/reduce.h"

// Pieces of the graph as CUDA C++.

namespace tael::cuda {

std::string_view type_text(DType dtype);

// The value of this type whose bytes are the low end of `bits`, exactly.
std::string literal_text(DType dtype, uint64_t bits);
// `value` rounded to F32 or F64.
std::string float_text(DType dtype, double value);

// The value that the reduction starts from, and the function that takes in one more.
std::string identity_text(DType dtype, Reduction reduction);
std::string combine_text(DType dtype, Reduction reduction);

// A `long long`, in terms of variables named symbol0, symbol1, ...
std::string dim_text(const Dim& dim);

// Quick float32 math has bits of the GPU's own. QuickErf takes erf from kernels/quick_math.cuh, and
// divides by a constant by multiplying. Quick takes tanh and sigmoid from there too.
enum class Math { Exact, QuickErf, Quick };

// Statements that return the formula's result, given an expression for each input.
std::string formula_text(const Formula& formula, std::span<const std::string> inputs,
                         Math math = Math::Exact);

// About how many instructions the formula takes.
int64_t formula_cost(const Formula& formula);

}  // namespace tael::cuda
