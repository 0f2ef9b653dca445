#include "serving/ragged.h"

#include <cstring>

#include "base/error.h"
#include "table/convert.h"

namespace tael::serving {

TensorView make_batch_input(const BatchInput& input, const Shape& source, bool batched,
                            Arena& memory) {
  using Kind = BatchInput::Kind;
  const int64_t count = source.elements();
  if (input.kind == Kind::CountAsShape) {
    const MutableTensorView zeros = memory.allocate(input.dtype, {count});
    if (count > 0) std::memset(zeros.data, 0, byte_size(zeros.dtype, zeros.shape));
    return zeros;
  }
  std::vector<int64_t> values{count};
  Shape shape{1};
  if (input.kind == Kind::AccumulatedWithZero) {
    values = {0, count};
    shape = {2};
  } else if (input.kind == Kind::Shapes || input.kind == Kind::FlatShapes) {
    const int64_t rows = batched ? source[0] : 1;
    const std::span<const int64_t> of_a_row(source.begin() + (batched ? 1 : 0), source.end());
    values.clear();
    for (int64_t row = 0; row < rows; ++row)
      values.insert(values.end(), of_a_row.begin(), of_a_row.end());
    shape =
        input.kind == Kind::Shapes ? Shape{rows, std::ssize(of_a_row)} : Shape{std::ssize(values)};
  }
  return memory.copy(convert(Tensor::of(shape, values), input.dtype).view());
}

Shape scattered_shape(const TensorSpec& output, const Shape& source, const Shape& computed) {
  Shape shape = output.shape;
  bool is_settled = true;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != kAnyExtent) continue;
    is_settled = is_settled && axis < source.rank();
    if (is_settled) shape[axis] = source[axis];
  }
  if (!is_settled || shape.elements() != computed.elements()) {
    fail(ErrorCode::InvalidArgument,
         "the output '{}' came out as {}, which does not fit {} for an input of {}", output.name,
         format_shape(computed), format_shape(output.shape), format_shape(source));
  }
  return shape;
}

}  // namespace tael::serving
