#include "serving/raw_tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"

namespace tael::serving {
namespace {

static_assert(std::endian::native == std::endian::little);

using Length = uint32_t;

TensorView read_strings(const Shape& shape, std::string_view bytes, Arena& memory) {
  const auto reject = [&] {
    fail(ErrorCode::InvalidArgument,
         "expected {} strings for the shape {}, each a 4-byte length and then its bytes",
         shape.elements(), format_shape(shape));
  };
  if (byte_size(DType::U32, shape) > bytes.size()) reject();
  const MutableTensorView tensor = memory.allocate(DType::String, shape);
  bytes = memory.copy(bytes);
  for (std::string_view& string : tensor.values<std::string_view>()) {
    Length length = 0;
    if (bytes.size() < sizeof length) reject();
    std::memcpy(&length, bytes.data(), sizeof length);
    bytes.remove_prefix(sizeof length);
    if (bytes.size() < length) reject();
    string = bytes.substr(0, length);
    bytes.remove_prefix(length);
  }
  if (!bytes.empty()) reject();
  return tensor;
}

}  // namespace

TensorView read_raw_tensor(DType dtype, const Shape& shape, std::string_view bytes, Arena& memory) {
  if (dtype == DType::String) return read_strings(shape, bytes, memory);
  if (const int64_t expected = byte_size(dtype, shape); expected != bytes.size()) {
    fail(ErrorCode::InvalidArgument, "expected {} bytes for the shape {}, but got {}", expected,
         format_shape(shape), bytes.size());
  }
  if (dtype == DType::Bool && std::ranges::any_of(bytes, [](uint8_t byte) { return byte > 1; }))
    fail(ErrorCode::InvalidArgument, "each byte of a BOOL tensor must be 0 or 1");
  std::byte* const elements = memory.allocate(bytes.size());
  std::ranges::copy(std::as_bytes(std::span(bytes)), elements);
  return {dtype, shape, elements};
}

size_t raw_size(const TensorView& tensor) {
  if (tensor.dtype != DType::String) return byte_size(tensor.dtype, tensor.shape);
  size_t size = 0;
  for (const std::string_view string : tensor.values<std::string_view>())
    size += sizeof(Length) + string.size();
  return size;
}

void append_raw_tensor(const TensorView& tensor, std::string& bytes) {
  if (tensor.dtype != DType::String) {
    bytes.append(static_cast<const char*>(tensor.data), raw_size(tensor));
    return;
  }
  for (const std::string_view string : tensor.values<std::string_view>()) {
    const auto length = static_cast<Length>(string.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(string);
  }
}

}  // namespace tael::serving
