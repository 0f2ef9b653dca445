#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/schema.h"
#include "ir/tensor.h"

namespace tael::serving {

constexpr int64_t kAnyExtent = -1;

// A tensor as callers see it.
struct TensorSpec {
  std::string name;
  DType dtype = DType::F32;
  Shape shape;                   // The batch included. It may hold kAnyExtent.
  std::optional<Shape> reshape;  // The model's own shape for it, where that differs.

  bool either_float = false;        // An input that takes FP32 and FP64 alike.
  bool may_narrow = false;          // INT32 may stand for the model's INT64.
  std::optional<double> padding;    // What lengthens an input, where that is allowed.
  std::vector<Column> columns;      // An input's elements, where the model names them.
  std::vector<std::string> labels;  // An output's classes.

  bool optional = false;                // An input that a request may leave out.
  std::optional<Tensor> default_value;  // What the model then takes, if it has anything.
  bool ragged = false;                  // An input that the model may take as a flat list.
  std::optional<int> shaped_like;       // The input whose shape a flat output is given.

  bool admits(const Shape& actual) const;
  // An input's shape as the model takes it. `actual` is admitted.
  Shape as_inside(const Shape& actual) const;
  // An output's shape as callers get it. Throws InvalidArgument if it does not fit.
  Shape as_outside(const Shape& computed) const;
};

// Throws InvalidModel unless the two shapes have one size. The two functions above rely on it.
void check_reshape(const TensorSpec& spec);

// What a served model takes and gives.
struct Signature {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  int64_t max_rows = 0;  // Zero if the first axis is not a batch.
};

// The index of the tensor with this name, or -1.
int find_tensor(const std::vector<TensorSpec>& specs, std::string_view name);
// "'a', 'b'".
std::string list_names(const std::vector<TensorSpec>& specs);

// As the protocol spells it: "FP32", "INT64", "BYTES".
std::string_view datatype_name(DType dtype);
std::optional<DType> parse_datatype(std::string_view name);

}  // namespace tael::serving
