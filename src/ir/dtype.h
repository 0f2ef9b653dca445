#pragma once

#include <cstddef>
#include <string_view>

#include "base/error.h"
#include "tael/tensor.h"

namespace tael {

size_t element_size(DType dtype);

// As NumPy spells it: "float32", "int64", "bool", and also "bfloat16" and "string".
std::string_view dtype_name(DType dtype);

constexpr bool is_integer(DType dtype) { return dtype >= DType::U8 && dtype <= DType::I64; }
constexpr bool is_float(DType dtype) { return dtype == DType::F32 || dtype == DType::F64; }
constexpr bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

// Calls visit(T{}) for F32 or F64, and throws Unsupported for the rest.
template <class Visit>
decltype(auto) visit_float(DType dtype, Visit&& visit) {
  if (dtype == DType::F32) return visit(float{});
  if (dtype == DType::F64) return visit(double{});
  fail(ErrorCode::Unsupported, "{} elements are not supported here", dtype_name(dtype));
}

// Calls visit(T{}) for bool, the integers, F32 or F64, and throws Unsupported for the rest.
template <class Visit>
decltype(auto) visit_number(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::Bool: return visit(bool{});
    case DType::U8: return visit(uint8_t{});
    case DType::I8: return visit(int8_t{});
    case DType::U16: return visit(uint16_t{});
    case DType::I16: return visit(int16_t{});
    case DType::U32: return visit(uint32_t{});
    case DType::I32: return visit(int32_t{});
    case DType::U64: return visit(uint64_t{});
    case DType::I64: return visit(int64_t{});
    default: return visit_float(dtype, visit);
  }
}

}  // namespace tael
