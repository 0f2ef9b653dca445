#pragma once

#include <cstdint>
#include <string>

#include "ir/tensor.h"

namespace tael {

// An element of any type but String. A long double holds every 64-bit integer.
long double number_at(const TensorView& tensor, int64_t index);

// Such an element in the fewest digits that read back as itself. A whole number is written in full,
// as an id would be.
void append_number(const TensorView& tensor, int64_t index, std::string& text);

// Stores a number in an element of any type but String. A float type rounds it. Returns false if
// an integer type cannot hold it exactly.
bool store_number(long double number, DType dtype, void* element);

// Whether a float of type `from` is so large that several integers round to it, and `to` is a type
// of integers. An id that has passed through a float may then be another id.
bool has_lost_digits(long double number, DType from, DType to);

// The same values in another type, or the tensor itself if it has that type. Throws
// InvalidArgument, with the index, for one that an integer type cannot hold or that has lost
// digits.
Tensor convert(const Tensor& tensor, DType dtype);

}  // namespace tael
