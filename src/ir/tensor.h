#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "ir/dtype.h"
#include "tael/tensor.h"

namespace tael {

// "[2, 3]".
std::string format_shape(const Shape& shape);

// Throws for a negative extent or a size that overflows.
int64_t byte_size(DType dtype, const Shape& shape);

struct MutableTensorView {
  DType dtype = DType::F32;
  Shape shape;
  void* data = nullptr;

  operator TensorView() const { return {dtype, shape, data}; }

  // Throws unless the elements are of type T.
  template <class T>
  std::span<T> values() const {
    return {static_cast<T*>(data), TensorView(*this).values<T>().size()};
  }
};

// Elements with shared ownership. Copies share them, so write only to a tensor that you just made.
class Tensor {
 public:
  Tensor() = default;

  // Filled with zeros, or with empty strings.
  Tensor(DType dtype, const Shape& shape);

  // Over existing bytes, which must have the right size. They are copied only if misaligned.
  Tensor(DType dtype, const Shape& shape, const Buffer& bytes);

  // Copies the elements, and the characters of strings.
  static Tensor copy_of(const TensorView& view);
  static Tensor of_strings(const Shape& shape, std::span<const std::string> strings);

  template <class T>
  static Tensor of(const Shape& shape, const std::vector<T>& values) {
    return {dtype_of<T>(), shape, Buffer::copy_of(std::as_bytes(std::span(values)))};
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Buffer& buffer() const { return buffer_; }

  TensorView view() const { return {dtype_, shape_, buffer_.data()}; }
  MutableTensorView mutable_view() { return {dtype_, shape_, buffer_.data()}; }

  template <class T>
  std::span<const T> values() const {
    return view().values<T>();
  }
  template <class T>
  std::span<T> mutable_values() {
    return mutable_view().values<T>();
  }

  // The same elements under another shape.
  Tensor reshaped(const Shape& shape) const { return {dtype_, shape, buffer_}; }

 private:
  DType dtype_ = DType::F32;
  Shape shape_{0};
  Buffer buffer_;
};

}  // namespace tael
