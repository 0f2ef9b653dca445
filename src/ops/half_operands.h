#pragma once

#include <string_view>

namespace tael {

// An integer attribute that compress puts on each Attention, Linear, MatMul and Recurrent of an
// engine with float16 or bfloat16 layers. It lets a GPU use more of its own arithmetic there, as
// docs/guides/gpu.md lists, and a CPU use its instructions for BF16. An engine file without it
// keeps the bits that it had.
constexpr std::string_view kHalfOperandsAttribute = "half_operands";

}  // namespace tael
