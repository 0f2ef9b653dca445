#include "explain/input_rows.h"

#include <algorithm>

namespace tael {

int64_t InputRows::count(std::span<const TensorView> inputs) const {
  if (inputs.size() != slots_.size())
    fail(ErrorCode::InvalidArgument, "expected {} inputs, not {}", slots_.size(), inputs.size());
  int64_t rows = -1;
  for (size_t i = 0; i < slots_.size(); ++i) {
    const int64_t width = slots_[i].row_shape.elements();
    if (rows < 0 && width > 0) rows = inputs[i].shape.elements() / width;
    // Rows follow one another, so the extents after the first must be a row's.
    const Shape& shape = inputs[i].shape;
    const bool last_axis_fits = shape.rank() < 2 || shape.rank() != slots_[i].row_shape.rank() ||
                                shape.end()[-1] == slots_[i].row_shape.end()[-1];
    if (shape.elements() != rows * width || !last_axis_fits) {
      fail(ErrorCode::InvalidArgument, "input {} is {}, which is not {} rows of {}", i,
           format_shape(shape), rows, format_shape(slots_[i].row_shape));
    }
  }
  return rows;
}

std::span<const TensorView> InputRows::pick(std::span<const TensorView> inputs, int64_t row) {
  if (const int64_t rows = count(inputs); row < 0 || row >= rows)
    fail(ErrorCode::InvalidArgument, "there is no row {} among {}", row, rows);
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Shape& shape = slots_[i].row_shape;
    const int64_t offset = row * shape.elements() * element_size(inputs[i].dtype);
    row_[i] = {inputs[i].dtype, shape, static_cast<const std::byte*>(inputs[i].data) + offset};
  }
  return row_;
}

void refuse_reference_row(int64_t row) {
  fail(ErrorCode::InvalidArgument,
       "the model gives no score for row {} of the reference group (counting from 1); correct it "
       "or leave it out",
       row + 1);
}

void copy_as_doubles(const TensorView& tensor, std::span<double> numbers) {
  visit_number(tensor.dtype, [&]<class T>(T) {
    std::ranges::transform(tensor.values<T>(), numbers.begin(),
                           [](T x) { return static_cast<double>(x); });
  });
}

}  // namespace tael
