#include "ir/tensor.h"

#include <algorithm>
#include <memory>

#include "base/arithmetic.h"
#include "base/strings.h"

namespace tael {
namespace {

// One buffer holds the views and, behind them, the characters that they point at.
template <class String>
Tensor pack_strings(const Shape& shape, std::span<const String> strings) {
  const size_t view_bytes = strings.size() * sizeof(std::string_view);
  size_t total = view_bytes;
  for (const String& string : strings) total += string.size();

  const Buffer buffer = Buffer::allocate(total);
  auto* view = buffer.as<std::string_view>();
  char* next = buffer.as<char>() + view_bytes;
  for (const String& string : strings) {
    std::construct_at(view++, next, string.size());
    next = std::ranges::copy(string, next).out;
  }
  return {DType::String, shape, buffer.slice(0, view_bytes)};
}

}  // namespace

std::string format_shape(const Shape& shape) {
  std::vector<std::string> extents;
  for (const int64_t extent : shape) extents.push_back(std::to_string(extent));
  return "[" + join(extents) + "]";
}

int64_t byte_size(DType dtype, const Shape& shape) {
  // Zeros are set aside so that no product of some of the extents can overflow either.
  int64_t bytes = static_cast<int64_t>(element_size(dtype));
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0)
      fail(ErrorCode::InvalidArgument, "the shape {} has a negative extent", format_shape(shape));
    if (extent == 0)
      empty = true;
    else
      bytes = checked_multiply(bytes, extent);
  }
  return empty ? 0 : bytes;
}

Tensor::Tensor(DType dtype, const Shape& shape)
    : dtype_(dtype), shape_(shape), buffer_(Buffer::allocate(byte_size(dtype, shape))) {}

Tensor::Tensor(DType dtype, const Shape& shape, const Buffer& bytes)
    : dtype_(dtype), shape_(shape), buffer_(bytes) {
  const int64_t needed = byte_size(dtype, shape);
  if (bytes.size() != needed) {
    fail(ErrorCode::InvalidModel, "a {} tensor of shape {} takes {} bytes, but has {}",
         dtype_name(dtype), format_shape(shape), needed, bytes.size());
  }
  const size_t alignment = std::min(element_size(dtype), alignof(int64_t));
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignment != 0)
    buffer_ = Buffer::copy_of(bytes.bytes());
}

Tensor Tensor::copy_of(const TensorView& view) {
  if (view.dtype == DType::String) return pack_strings(view.shape, view.values<std::string_view>());
  const size_t size = byte_size(view.dtype, view.shape);
  return {view.dtype, view.shape,
          Buffer::copy_of({static_cast<const std::byte*>(view.data), size})};
}

Tensor Tensor::of_strings(const Shape& shape, std::span<const std::string> strings) {
  return pack_strings(shape, strings);
}

}  // namespace tael
