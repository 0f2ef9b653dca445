#include "ir/formula.h"

#include "ir/dtype.h"

namespace tael {
namespace {

using enum ScalarOpInfo::Domain;

// In the order of ScalarOp.
constexpr ScalarOpInfo kScalarOps[] = {
    {"input", 0, Any},          {"constant", 0, Any},
    {"cast", 1, Any},           {"select", 3, Any},
    {"add", 2, Number},         {"subtract", 2, Number},
    {"multiply", 2, Number},    {"divide", 2, Number},
    {"floor_mod", 2, Number},   {"trunc_mod", 2, Number},
    {"power", 2, Number},       {"minimum", 2, Number},
    {"maximum", 2, Number},     {"equal", 2, Any, true},
    {"less", 2, Number, true},  {"less_equal", 2, Number, true},
    {"bit_and", 2, Bits},       {"bit_or", 2, Bits},
    {"bit_xor", 2, Bits},       {"bit_not", 1, Bits},
    {"is_nan", 1, Float, true}, {"negate", 1, Number},
    {"abs", 1, Number},         {"relu", 1, Number},
    {"floor", 1, Float},        {"ceil", 1, Float},
    {"round", 1, Float},        {"sqrt", 1, Float},
    {"exp", 1, Float},          {"expm1", 1, Float},
    {"log", 1, Float},          {"log1p", 1, Float},
    {"sigmoid", 1, Float},      {"tanh", 1, Float},
    {"erf", 1, Float},          {"sin", 1, Float},
    {"cos", 1, Float},
};
static_assert(std::size(kScalarOps) == static_cast<size_t>(ScalarOp::Cos) + 1);

bool in_domain(DType dtype, ScalarOpInfo::Domain domain) {
  if (is_integer(dtype)) return domain != Float;
  if (is_float(dtype)) return domain != Bits;
  return dtype == DType::Bool && (domain == Any || domain == Bits);
}

bool can_cast(DType from, DType to) {
  if (is_half(from)) return to == DType::F32;
  if (is_half(to)) return from == DType::F32;
  return in_domain(from, Any) && in_domain(to, Any);
}

void validate_operation(const Formula& formula, const Formula::Term& term) {
  const ScalarOpInfo& op = info(term.op);
  const auto type_of = [&](int arg) { return formula.terms[term.args[arg]].dtype; };
  const DType operand = type_of(op.arity - 1);
  if (term.op == ScalarOp::Cast) {
    if (can_cast(operand, term.dtype)) return;
    fail(ErrorCode::Unsupported, "{} cannot be cast to {}", dtype_name(operand),
         dtype_name(term.dtype));
  }
  if (!in_domain(operand, op.domain))
    fail(ErrorCode::Unsupported, "{} does not take {}", op.name, dtype_name(operand));
  for (int arg = 0; arg < op.arity; ++arg) {
    const DType expected = term.op == ScalarOp::Select && arg == 0 ? DType::Bool : operand;
    check_model(type_of(arg) == expected, "{} got {} where it needs {}", op.name,
                dtype_name(type_of(arg)), dtype_name(expected));
  }
  check_model(term.dtype == (op.gives_bool ? DType::Bool : operand), "{} cannot give {}", op.name,
              dtype_name(term.dtype));
}

}  // namespace

const ScalarOpInfo& info(ScalarOp op) {
  const auto index = static_cast<size_t>(op);
  check_model(index < std::size(kScalarOps), "{} is not an element-wise operation", index);
  return kScalarOps[index];
}

void validate(const Formula& formula, std::span<const DType> inputs) {
  check_model(!formula.terms.empty(), "a formula is empty");
  for (int32_t index = 0; index < std::ssize(formula.terms); ++index) {
    const Formula::Term& term = formula.terms[index];
    if (term.dtype == DType::String)
      fail(ErrorCode::Unsupported, "element-wise operators do not take strings");
    if (term.op == ScalarOp::Input) {
      const int32_t input = term.args[0];
      check_model(input >= 0 && input < std::ssize(inputs) && inputs[input] == term.dtype,
                  "a formula reads an input that its node does not have");
    } else if (term.op == ScalarOp::Constant) {
      check_model(in_domain(term.dtype, Any) && (term.dtype != DType::Bool || term.bits <= 1),
                  "a formula has a bad {} constant", dtype_name(term.dtype));
    } else {
      for (const int32_t arg : std::span(term.args).first(info(term.op).arity)) {
        check_model(arg >= 0 && arg < index, "a formula reads a term before it is computed");
      }
      validate_operation(formula, term);
    }
  }
}

}  // namespace tael
