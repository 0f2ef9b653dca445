#pragma once

#include <string>
#include <string_view>

#include "serving/arena.h"

// Triton's layout of a tensor as bytes: little-endian, row-major and unpadded. Each string is its
// length in 32 bits, then its bytes.

namespace tael::serving {

// Copies the bytes, which need not be aligned. Throws InvalidArgument unless they fill the shape.
TensorView read_raw_tensor(DType dtype, const Shape& shape, std::string_view bytes, Arena& memory);

size_t raw_size(const TensorView& tensor);
void append_raw_tensor(const TensorView& tensor, std::string& bytes);

}  // namespace tael::serving
