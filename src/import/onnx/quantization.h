#pragma once

#include <optional>

#include "import/onnx/layer.h"

// Quantised tensors. Their integers, or *levels*, are computed as whole numbers in F32 and are read
// in that form wherever that can be traced. A NaN then stays a NaN. Where a model needs the
// integers themselves, a NaN fails its row.

namespace tael::onnx {

// Level q means (q - zero) * scale. Both are F32, and broadcast against the tensor.
struct Grid {
  Operand zero;
  Operand scale;
};

// From two inputs of a layer; the zero point may be absent. Refuses a scale that is not finite.
Grid grid_at(const Layer& layer, size_t scale, size_t zero);
// A zero point that may be absent.
Operand zero_at(const Layer& layer, size_t index);

// The integers `x`, as F32.
Operand levels_of(Operand x);
// Records that `levels` holds the numbers of `integers`, and returns those.
Operand with_levels(Operand integers, Operand levels);

Operand quantized(Operand x, const Grid& grid, DType dtype);
Operand dequantized(Operand x, const Grid& grid);

// DynamicQuantizeLinear's uint8 and its grid. Each row has a grid of its own if the builder's
// `scales_each_row` says so, and the graph then gains the fact of this name.
std::pair<Operand, Grid> quantized_dynamically(Operand x);
constexpr std::string_view kRowScalesFact = "dynamic quantisation";

// In integer_products.cc. The exact I32 product of a - a_zero and b - b_zero, as numpy.matmul. The
// zero points are F32 scalars, or have one value for each row of `a` or column of `b`.
Operand integer_product(const Layer& layer, Operand a, Operand a_zero, Operand b, Operand b_zero);

// The same product as the floats that it stands for.
Operand scaled_product(const Layer& layer, Operand a, const Grid& a_grid, Operand b,
                       const Grid& b_grid);

}  // namespace tael::onnx
