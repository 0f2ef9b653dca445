#include "serving/arena.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace tael::serving {
namespace {

constexpr size_t kBlockSize = 4096;
constexpr size_t kAlignment = 8;

}  // namespace

std::byte* Arena::allocate(size_t bytes) {
  bytes = round_up(bytes, kAlignment);
  in_use_ += bytes;
  if (bytes > kBlockSize)
    return large_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
  if (blocks_.empty() || filled_ + bytes > kBlockSize) {
    blocks_.push_back(std::make_unique_for_overwrite<std::byte[]>(kBlockSize));
    filled_ = 0;
  }
  filled_ += bytes;
  return blocks_.back().get() + filled_ - bytes;
}

MutableTensorView Arena::allocate(DType dtype, const Shape& shape) {
  return {dtype, shape, allocate(byte_size(dtype, shape))};
}

std::string_view Arena::copy(std::string_view text) {
  char* characters = reinterpret_cast<char*>(allocate(text.size()));
  std::ranges::copy(text, characters);
  return {characters, text.size()};
}

TensorView Arena::copy(const TensorView& tensor) {
  const MutableTensorView copied = allocate(tensor.dtype, tensor.shape);
  if (tensor.dtype == DType::String) {
    std::ranges::transform(tensor.values<std::string_view>(),
                           copied.values<std::string_view>().begin(),
                           [this](std::string_view text) { return copy(text); });
  } else {
    std::copy_n(static_cast<const std::byte*>(tensor.data), byte_size(tensor.dtype, tensor.shape),
                static_cast<std::byte*>(copied.data));
  }
  return copied;
}

void Arena::clear() {
  if (blocks_.size() > 1) blocks_.resize(1);
  large_.clear();
  filled_ = 0;
  in_use_ = 0;
}

}  // namespace tael::serving
