#pragma once

#include <cmath>

#include "ops/op.h"

namespace tael {

// Lookup(x, keys [n]): the I64 position of each element of x among the keys, which are constant,
// distinct, ascending and of x's type: String (ordered by unsigned bytes), I64, F32 or F64. A NaN
// key comes last and matches any NaN. An element that is no key gives n, or fails its row alone if
// "required" is 1.
extern const OpDef kLookup;
ValueId add_lookup(Graph& graph, ValueId x, ValueId keys, bool required);

// The order of the keys.
template <class T>
bool key_precedes(const T& a, const T& b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(b)) return !std::isnan(a);
  }
  return a < b;
}

// Calls visit(T{}) for the types that keys may have, and throws Unsupported for the rest.
template <class Visit>
decltype(auto) visit_key(DType dtype, Visit&& visit) {
  if (dtype == DType::String) return visit(std::string_view{});
  if (dtype == DType::I64) return visit(int64_t{});
  return visit_float(dtype, visit);
}

}  // namespace tael
