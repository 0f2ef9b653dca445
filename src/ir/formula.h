#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tael/tensor.h"

namespace tael {

// Each has one definition, the function of the same name in ops/scalar_math.h. Engine files store
// these numbers, so new ones go at the end.
enum class ScalarOp : uint8_t {
  Input,
  Constant,
  Cast,
  Select,
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorMod,
  TruncMod,
  Power,
  Minimum,
  Maximum,
  Equal,
  Less,
  LessEqual,
  And,
  Or,
  Xor,
  Not,
  IsNan,
  Negate,
  Abs,
  Relu,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sigmoid,
  Tanh,
  Erf,
  Sin,
  Cos,
};

struct ScalarOpInfo {
  enum class Domain : uint8_t { Any, Number, Float, Bits };  // Bits: bool and the integers.

  std::string_view name;  // Of its function in ops/scalar_math.h.
  int arity = 0;
  Domain domain = Domain::Any;
  bool gives_bool = false;
};

// Throws InvalidModel for a number that is no ScalarOp.
const ScalarOpInfo& info(ScalarOp op);

// What to compute for one element, as a list of terms that each read earlier ones. The last is the
// result. Every term is rounded to its own type, so fusing formulas never changes a bit.
struct Formula {
  struct Term {
    ScalarOp op = ScalarOp::Input;
    DType dtype = DType::F32;
    std::array<int32_t, 3> args{};  // Earlier terms. For Input, args[0] is which input.
    uint64_t bits = 0;              // A Constant's bytes, from the low end.

    bool operator==(const Term&) const = default;
  };

  std::vector<Term> terms;

  DType dtype() const { return terms.back().dtype; }
  bool operator==(const Formula&) const = default;
};

// Throws unless the formula is well formed and well typed over inputs of these types. Strings are
// not allowed, and F16 and BF16 only as inputs and in casts to and from F32.
void validate(const Formula& formula, std::span<const DType> inputs);

}  // namespace tael
