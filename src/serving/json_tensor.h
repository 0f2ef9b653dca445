#pragma once

#include "json/document.h"
#include "json/writer.h"
#include "serving/arena.h"

namespace tael::serving {

// Reads `values`, each an element or arrays of them, flat or nested, into a tensor of this type and
// shape. In a float tensor null is NaN. Throws InvalidArgument, with the index, for what does not
// fit.
TensorView read_json_tensor(std::span<const JsonValue* const> values, DType dtype,
                            const Shape& shape, Arena& memory);

// The shape of nested arrays, which must not be ragged.
Shape shape_of_json(const JsonValue& value);

// As one array.
void write_flat(const TensorView& tensor, JsonWriter& json);
// As nested arrays, from this axis on. `first` is the index of the first element.
void write_nested(const TensorView& tensor, size_t axis, int64_t first, JsonWriter& json);

}  // namespace tael::serving
