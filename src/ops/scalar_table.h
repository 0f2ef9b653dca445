#pragma once

#include <type_traits>

#include "ops/scalar_loop.h"
#include "ops/scalar_math.h"

namespace tael {

// Loop<function>::run for the function that `op` names on operands of type T, so that each backend
// can compile its own loops around the same functions. Null for a Cast or outside the op's domain.
template <template <auto> class Loop, class T>
ScalarLoop select_loop(ScalarOp op) {
  using enum ScalarOp;
  if (op == Select) return Loop<math::select<T>>::run;
  if (op == Equal) return Loop<math::equal<T>>::run;
  if constexpr (!math::kSame<T, bool>) {
    switch (op) {
      case Add: return Loop<math::add<T>>::run;
      case Subtract: return Loop<math::subtract<T>>::run;
      case Multiply: return Loop<math::multiply<T>>::run;
      case Divide: return Loop<math::divide<T>>::run;
      case FloorMod: return Loop<math::floor_mod<T>>::run;
      case TruncMod: return Loop<math::trunc_mod<T>>::run;
      case Power: return Loop<math::power<T>>::run;
      case Minimum: return Loop<math::minimum<T>>::run;
      case Maximum: return Loop<math::maximum<T>>::run;
      case Less: return Loop<math::less<T>>::run;
      case LessEqual: return Loop<math::less_equal<T>>::run;
      case Negate: return Loop<math::negate<T>>::run;
      case Abs: return Loop<math::abs<T>>::run;
      case Relu: return Loop<math::relu<T>>::run;
      default: break;
    }
  }
  if constexpr (math::kIsFloat<T>) {
    switch (op) {
      case IsNan: return Loop<math::is_nan<T>>::run;
      case Floor: return Loop<math::floor<T>>::run;
      case Ceil: return Loop<math::ceil<T>>::run;
      case Round: return Loop<math::round<T>>::run;
      case Sqrt: return Loop<math::sqrt<T>>::run;
      case Exp: return Loop<math::exp<T>>::run;
      case Expm1: return Loop<math::expm1<T>>::run;
      case Log: return Loop<math::log<T>>::run;
      case Log1p: return Loop<math::log1p<T>>::run;
      case Sigmoid: return Loop<math::sigmoid<T>>::run;
      case Tanh: return Loop<math::tanh<T>>::run;
      case Erf: return Loop<math::erf<T>>::run;
      case Sin: return Loop<math::sin<T>>::run;
      case Cos: return Loop<math::cos<T>>::run;
      default: return nullptr;
    }
  } else {
    switch (op) {
      case And: return Loop<math::bit_and<T>>::run;
      case Or: return Loop<math::bit_or<T>>::run;
      case Xor: return Loop<math::bit_xor<T>>::run;
      case Not: return Loop<math::bit_not<T>>::run;
      default: return nullptr;
    }
  }
}

// How an element lies in memory. A bool is read as a byte, since a caller's may be any non-zero
// one.
template <class T>
using Stored = std::conditional_t<math::kSame<T, bool>, uint8_t, T>;

// The body of every ScalarLoop. It is inlined, and so compiled for its caller's instruction set.
template <auto function, class Result, class A, class... Rest>
TAEL_MATH void loop_over(Result (* /*signature*/)(A, Rest...), void* __restrict out,
                         const void* const* args, int64_t count) {
  auto* results = static_cast<Stored<Result>*>(out);
  const auto* a = static_cast<const Stored<A>*>(args[0]);
  if constexpr (sizeof...(Rest) == 0) {
    for (int64_t i = 0; i < count; ++i) results[i] = function(a[i]);
  } else {
    using B = Stored<std::common_type_t<Rest...>>;
    const auto* b = static_cast<const B*>(args[1]);
    if constexpr (sizeof...(Rest) == 1) {
      for (int64_t i = 0; i < count; ++i) results[i] = function(a[i], b[i]);
    } else {
      const auto* c = static_cast<const B*>(args[2]);
      for (int64_t i = 0; i < count; ++i) results[i] = function(a[i], b[i], c[i]);
    }
  }
}

}  // namespace tael
