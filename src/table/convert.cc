#include "table/convert.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

namespace tael {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);

uint16_t to_bfloat16(float number) {
  if (std::isnan(number)) return 0x7FC0;
  const auto bits = std::bit_cast<uint32_t>(number);
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

}  // namespace

long double number_at(const TensorView& tensor, int64_t index) {
  if (is_half(tensor.dtype)) {
    const uint16_t bits = static_cast<const uint16_t*>(tensor.data)[index];
    if (tensor.dtype == DType::F16) return static_cast<float>(std::bit_cast<_Float16>(bits));
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }
  return visit_number(tensor.dtype, [&]<class T>(T) -> long double {
    return static_cast<const T*>(tensor.data)[index];
  });
}

void append_number(const TensorView& tensor, int64_t index, std::string& text) {
  const auto append = [&]<class T>(T number) {
    char digits[32];
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(number)) number = std::abs(number);  // Never "-nan".
      if (number != 0 && std::abs(number) < 0x1p53 && number == std::trunc(number)) {
        text.append(digits,
                    std::to_chars(digits, std::end(digits), static_cast<int64_t>(number)).ptr);
        return;
      }
    }
    text.append(digits, std::to_chars(digits, std::end(digits), +number).ptr);
  };
  if (is_half(tensor.dtype)) return append(static_cast<float>(number_at(tensor, index)));
  visit_number(tensor.dtype,
               [&]<class T>(T) { append(static_cast<const T*>(tensor.data)[index]); });
}

bool store_number(long double number, DType dtype, void* element) {
  if (is_half(dtype)) {
    *static_cast<uint16_t*>(element) =
        dtype == DType::F16
            ? std::bit_cast<uint16_t>(static_cast<_Float16>(static_cast<double>(number)))
            : to_bfloat16(static_cast<float>(number));
    return true;
  }
  return visit_number(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (!(number >= Limits::min() && number <= Limits::max())) return false;
      if (static_cast<T>(number) != number) return false;
    }
    *static_cast<T*>(element) = static_cast<T>(number);
    return true;
  });
}

bool has_lost_digits(long double number, DType from, DType to) {
  const auto rounds = [](DType dtype) { return is_float(dtype) || is_half(dtype); };
  if (!rounds(from) || rounds(to) || !std::isfinite(number)) return false;
  const int digits = from == DType::F64   ? 53
                     : from == DType::F32 ? 24
                     : from == DType::F16 ? 11
                                          : 8;
  return std::abs(number) >= static_cast<long double>(int64_t{1} << digits);
}

Tensor convert(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (tensor.dtype() == DType::String || dtype == DType::String) {
    fail(ErrorCode::InvalidArgument, "expected {} elements, not {}", dtype_name(dtype),
         dtype_name(tensor.dtype()));
  }
  Tensor converted(dtype, tensor.shape());
  const TensorView source = tensor.view();
  const size_t size = element_size(dtype);
  for (int64_t i = 0, count = tensor.shape().elements(); i < count; ++i) {
    const long double number = number_at(source, i);
    if (!store_number(number, dtype, converted.buffer().data() + i * size)) {
      fail(ErrorCode::InvalidArgument, "element {} is {}, which {} cannot hold", i,
           static_cast<double>(number), dtype_name(dtype));
    }
    if (has_lost_digits(number, source.dtype, dtype)) {
      fail(ErrorCode::InvalidArgument,
           "element {} is {}, which may have lost digits as a {}: give it as {}", i,
           static_cast<double>(number), dtype_name(source.dtype), dtype_name(dtype));
    }
  }
  return converted;
}

}  // namespace tael
