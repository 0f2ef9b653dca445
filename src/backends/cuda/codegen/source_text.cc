#include "backends/cuda/codegen/source_text.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "base/error.h"
#include "base/strings.h"

namespace tael::cuda {
namespace {

std::string factor_text(const Dim::Factor& factor) {
  if (factor.kind == Dim::Kind::Symbol) return fmt::format("symbol{}", factor.symbol);
  const char* function = factor.kind == Dim::Kind::FloorDiv ? "floor_div"
                         : factor.kind == Dim::Kind::Min    ? "math::minimum"
                                                            : "math::maximum";
  return fmt::format("{}({}, {})", function, dim_text(factor.operands[0]),
                     dim_text(factor.operands[1]));
}

std::string term_text(const Formula::Term& term, std::span<const std::string> inputs) {
  if (term.op == ScalarOp::Input) return inputs[term.args[0]];
  if (term.op == ScalarOp::Constant) return literal_text(term.dtype, term.bits);
  if (term.op == ScalarOp::Cast)
    return fmt::format("math::cast<{}>(t{})", type_text(term.dtype), term.args[0]);
  std::vector<std::string> arguments;
  for (const int32_t argument : std::span(term.args).first(info(term.op).arity))
    arguments.push_back(fmt::format("t{}", argument));
  return fmt::format("math::{}({})", info(term.op).name, join(arguments));
}

// Empty where the exact way is as quick.
std::string quick_term_text(const Formula& formula, const Formula::Term& term, Math math) {
  if (math == Math::Exact || term.dtype != DType::F32) return "";
  if (term.op == ScalarOp::Erf ||
      (math == Math::Quick && (term.op == ScalarOp::Tanh || term.op == ScalarOp::Sigmoid)))
    return fmt::format("quick_{}(t{})", info(term.op).name, term.args[0]);
  if (term.op != ScalarOp::Divide || formula.terms[term.args[1]].op != ScalarOp::Constant)
    return "";
  const float factor =
      1 / std::bit_cast<float>(static_cast<uint32_t>(formula.terms[term.args[1]].bits));
  return std::isnormal(factor)
             ? fmt::format("t{} * {}", term.args[0], float_text(DType::F32, factor))
             : "";
}

}  // namespace

std::string_view type_text(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "bool";
    case DType::U8: return "unsigned char";
    case DType::I8: return "signed char";
    case DType::U16: return "unsigned short";
    case DType::I16: return "short";
    case DType::U32: return "unsigned";
    case DType::I32: return "int";
    case DType::U64: return "unsigned long long";
    case DType::I64: return "long long";
    case DType::F16: return "math::Float16";
    case DType::BF16: return "math::BFloat16";
    case DType::F32: return "float";
    case DType::F64: return "double";
    case DType::String: break;
  }
  fail(ErrorCode::Internal, "strings do not go to the GPU");
}

std::string literal_text(DType dtype, uint64_t bits) {
  return fmt::format("from_bits<{}>({:#x}ULL)", type_text(dtype), bits);
}

std::string float_text(DType dtype, double value) {
  return literal_text(dtype, dtype == DType::F32
                                 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                 : std::bit_cast<uint64_t>(value));
}

std::string identity_text(DType dtype, Reduction reduction) {
  return visit_number(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    T value = reduction == Reduction::Product ? T{1} : T{0};
    if (reduction == Reduction::Min)
      value = Limits::has_infinity ? Limits::infinity() : Limits::max();
    if (reduction == Reduction::Max)
      value = Limits::has_infinity ? -Limits::infinity() : Limits::min();
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    return literal_text(dtype, bits);
  });
}

std::string combine_text(DType dtype, Reduction reduction) {
  const char* function = reduction == Reduction::Product ? "multiply"
                         : reduction == Reduction::Min   ? "minimum"
                         : reduction == Reduction::Max   ? "maximum"
                                                         : "add";
  return fmt::format("[]({0} a, {0} b) {{ return math::{1}(a, b); }}", type_text(dtype), function);
}

std::string dim_text(const Dim& dim) {
  std::vector<std::string> terms;
  for (const Dim::Term& term : dim.terms()) {
    std::vector<std::string> factors;
    if (term.coefficient != 1 || term.factors.empty())
      factors.push_back(fmt::format("{}LL", term.coefficient));
    for (const Dim::Factor& factor : term.factors) factors.push_back(factor_text(factor));
    terms.push_back(join(factors, " * "));
  }
  return terms.empty() ? "0LL" : join(terms, " + ");
}

std::string formula_text(const Formula& formula, std::span<const std::string> inputs, Math math) {
  std::string text;
  for (size_t index = 0; index < formula.terms.size(); ++index) {
    const Formula::Term& term = formula.terms[index];
    const std::string quick = quick_term_text(formula, term, math);
    text += fmt::format("const {} t{} = {};\n", type_text(term.dtype), index,
                        quick.empty() ? term_text(term, inputs) : quick);
  }
  return text + fmt::format("return t{};", formula.terms.size() - 1);
}

int64_t formula_cost(const Formula& formula) {
  int64_t cost = 0;
  for (const Formula::Term& term : formula.terms) {
    const bool is_long =
        term.op >= ScalarOp::Sqrt || (term.op >= ScalarOp::Divide && term.op <= ScalarOp::Power);
    cost += is_long ? 20 : term.op == ScalarOp::Constant ? 0 : 1;
  }
  return cost;
}

}  // namespace tael::cuda
