#include "import/onnx/extents.h"

#include <algorithm>

namespace tael::onnx {
namespace {

std::optional<Dim> is_at_most(const Graph& graph, const Dim& a, const Dim& b) {
  if (surely_non_negative(graph, b - a)) return Dim(1);
  if (surely_non_negative(graph, a - b - 1)) return Dim(0);
  return std::nullopt;
}

std::optional<Dim> is_equal(const Graph& graph, const Dim& a, const Dim& b) {
  if (a == b) return Dim(1);
  if (surely_non_negative(graph, a - b - 1) || surely_non_negative(graph, b - a - 1)) return Dim(0);
  return std::nullopt;
}

// Rounds toward zero, as integer tensors divide.
std::optional<Dim> quotient(const Graph& graph, const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (auto exact = a.divided_by(b)) return exact;
  if (!surely_non_negative(graph, b)) return std::nullopt;
  if (surely_non_negative(graph, a)) return floor_div(a, b);
  return floor_div(max(a, 0), b) - floor_div(max(0 - a, 0), b);
}

std::optional<Dim> apply_term(const Graph& graph, const Formula::Term& term, const Dims& args) {
  const Dim& a = args.front();
  const Dim& b = args.back();
  const bool logical = term.dtype == DType::Bool;  // Then operands are 0 or 1, never symbolic.
  switch (term.op) {
    case ScalarOp::Cast: {
      if (!logical) return a;
      const std::optional<Dim> zero = is_equal(graph, a, 0);
      return zero ? std::optional(1 - *zero) : std::nullopt;
    }
    case ScalarOp::Select: return a == 0 ? args[2] : args[1];
    case ScalarOp::Add: return a + b;
    case ScalarOp::Subtract: return a - b;
    case ScalarOp::Multiply: return a * b;
    case ScalarOp::Negate: return 0 - a;
    case ScalarOp::Abs: return larger(graph, a, 0 - a);
    case ScalarOp::Divide: return quotient(graph, a, b);
    case ScalarOp::TruncMod:
      if (const std::optional<Dim> whole = quotient(graph, a, b)) return a - *whole * b;
      break;
    case ScalarOp::FloorMod:
      if (surely_non_negative(graph, b - 1)) return a - floor_div(a, b) * b;
      break;
    case ScalarOp::Minimum: return smaller(graph, a, b);
    case ScalarOp::Maximum: return larger(graph, a, b);
    case ScalarOp::Equal: return is_equal(graph, a, b);
    case ScalarOp::Less: return is_at_most(graph, a + 1, b);
    case ScalarOp::LessEqual: return is_at_most(graph, a, b);
    default: break;
  }
  if (logical && term.op == ScalarOp::Not) return 1 - a;
  if (logical && term.op == ScalarOp::And) return a * b;
  if (logical && term.op == ScalarOp::Or) return a + b - a * b;
  if (logical && term.op == ScalarOp::Xor) return a + b - 2 * a * b;
  return std::nullopt;
}

// Near the ends of int64, where tensors would wrap, extents would overflow.
bool is_moderate(const Dim& dim) {
  return std::ranges::all_of(dim.terms(), [](const Dim::Term& term) {
    return term.coefficient >= INT32_MIN && term.coefficient <= INT32_MAX;
  });
}

}  // namespace

bool surely_non_negative(const Graph& graph, const Dim& dim) {
  if (dim.is_constant()) return dim.constant() >= 0;
  return dim.never_negative() || std::ranges::any_of(graph.requirements, [&](const auto& known) {
           return (dim - known.non_negative).never_negative();
         });
}

Dim larger(const Graph& graph, const Dim& a, const Dim& b) {
  if (surely_non_negative(graph, a - b)) return a;
  return surely_non_negative(graph, b - a) ? b : max(a, b);
}

Dim smaller(const Graph& graph, const Dim& a, const Dim& b) {
  if (surely_non_negative(graph, a - b)) return b;
  return surely_non_negative(graph, b - a) ? a : min(a, b);
}

std::optional<Dim> apply_formula(const Graph& graph, const Formula& formula, const Dims& inputs) {
  Dims results;
  for (const Formula::Term& term : formula.terms) {
    if (term.dtype != DType::I64 && term.dtype != DType::I32 && term.dtype != DType::Bool)
      return std::nullopt;
    if (term.op == ScalarOp::Input) {
      results.push_back(inputs[term.args[0]]);
    } else if (term.op == ScalarOp::Constant) {
      results.emplace_back(term.dtype == DType::I32 ? static_cast<int32_t>(term.bits)
                                                    : static_cast<int64_t>(term.bits));
    } else {
      Dims args;
      for (int i = 0; i < info(term.op).arity; ++i) args.push_back(results[term.args[i]]);
      const bool copies =
          term.op == ScalarOp::Select || (term.op == ScalarOp::Cast && term.dtype == DType::I64);
      if (!copies && !std::ranges::all_of(args, is_moderate)) return std::nullopt;
      const std::optional<Dim> result = apply_term(graph, term, args);
      if (!result) return std::nullopt;
      results.push_back(*result);
    }
  }
  return results.back();
}

Dim substitute(const Dim& dim, FunctionRef<Dim(int symbol)> replace) {
  Dim sum;
  for (const Dim::Term& term : dim.terms()) {
    Dim part = term.coefficient;
    for (const Dim::Factor& factor : term.factors) {
      const auto operand = [&](int i) { return substitute(factor.operands[i], replace); };
      switch (factor.kind) {
        case Dim::Kind::Symbol: part = part * replace(factor.symbol); break;
        case Dim::Kind::FloorDiv: part = part * floor_div(operand(0), operand(1)); break;
        case Dim::Kind::Min: part = part * min(operand(0), operand(1)); break;
        case Dim::Kind::Max: part = part * max(operand(0), operand(1)); break;
      }
    }
    sum = sum + part;
  }
  return sum;
}

std::optional<Shape> fixed_shape(const Dims& dims) {
  if (!std::ranges::all_of(dims, &Dim::is_constant)) return std::nullopt;
  return evaluate(dims, {});
}

Dims without_ones(Dims dims) {
  std::erase(dims, Dim(1));
  return dims;
}

}  // namespace tael::onnx
