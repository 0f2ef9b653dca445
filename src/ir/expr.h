#pragma once

#include <span>

#include "ir/formula.h"

namespace tael {

// A term of a formula under construction, so that formulas read as arithmetic:
// `x * sigmoid(x * 1.702)`. Operands must have one type; a plain number takes its partner's.
// The formula must outlive its expressions.
class Expr {
 public:
  static Expr input(Formula& formula, int index, DType dtype);
  static Expr apply(ScalarOp op, std::span<const Expr> args);
  static Expr apply(ScalarOp op, Expr x) { return apply(op, std::span(&x, 1)); }
  static Expr apply(ScalarOp op, Expr a, Expr b) { return apply(op, std::array{a, b}); }

  // Writes `other` into `into`, with `inputs` in place of its own, and returns its result.
  static Expr splice(Formula& into, const Formula& other, std::span<const Expr> inputs);

  DType dtype() const { return formula_->terms[term_].dtype; }

  // A constant of this expression's type.
  Expr like(double value) const;
  // A constant in the same formula, from one element of a tensor.
  Expr constant(DType dtype, const void* element) const;

  // The terms that this expression needs, ending with its own.
  Formula finish() const;

 private:
  Expr(Formula& formula, const Formula::Term& term);
  friend Expr cast(Expr x, DType dtype);

  Formula* formula_;
  int32_t term_;
};

Expr cast(Expr x, DType dtype);
Expr select(Expr condition, Expr if_true, Expr if_false);

inline Expr operator+(Expr a, Expr b) { return Expr::apply(ScalarOp::Add, a, b); }
inline Expr operator-(Expr a, Expr b) { return Expr::apply(ScalarOp::Subtract, a, b); }
inline Expr operator*(Expr a, Expr b) { return Expr::apply(ScalarOp::Multiply, a, b); }
inline Expr operator/(Expr a, Expr b) { return Expr::apply(ScalarOp::Divide, a, b); }
inline Expr operator<(Expr a, Expr b) { return Expr::apply(ScalarOp::Less, a, b); }
inline Expr operator<=(Expr a, Expr b) { return Expr::apply(ScalarOp::LessEqual, a, b); }
inline Expr operator>(Expr a, Expr b) { return b < a; }
inline Expr operator>=(Expr a, Expr b) { return b <= a; }
inline Expr operator&(Expr a, Expr b) { return Expr::apply(ScalarOp::And, a, b); }
inline Expr operator|(Expr a, Expr b) { return Expr::apply(ScalarOp::Or, a, b); }
inline Expr operator!(Expr x) { return Expr::apply(ScalarOp::Not, x); }
inline Expr operator-(Expr x) { return Expr::apply(ScalarOp::Negate, x); }

inline Expr operator+(Expr a, double b) { return a + a.like(b); }
inline Expr operator-(Expr a, double b) { return a - a.like(b); }
inline Expr operator*(Expr a, double b) { return a * a.like(b); }
inline Expr operator/(Expr a, double b) { return a / a.like(b); }
inline Expr operator<(Expr a, double b) { return a < a.like(b); }
inline Expr operator>(Expr a, double b) { return a > a.like(b); }

inline Expr equal(Expr a, Expr b) { return Expr::apply(ScalarOp::Equal, a, b); }
inline Expr minimum(Expr a, Expr b) { return Expr::apply(ScalarOp::Minimum, a, b); }
inline Expr maximum(Expr a, Expr b) { return Expr::apply(ScalarOp::Maximum, a, b); }
inline Expr is_nan(Expr x) { return Expr::apply(ScalarOp::IsNan, x); }
inline Expr abs(Expr x) { return Expr::apply(ScalarOp::Abs, x); }
inline Expr relu(Expr x) { return Expr::apply(ScalarOp::Relu, x); }
inline Expr sqrt(Expr x) { return Expr::apply(ScalarOp::Sqrt, x); }
inline Expr exp(Expr x) { return Expr::apply(ScalarOp::Exp, x); }
inline Expr expm1(Expr x) { return Expr::apply(ScalarOp::Expm1, x); }
inline Expr log(Expr x) { return Expr::apply(ScalarOp::Log, x); }
inline Expr log1p(Expr x) { return Expr::apply(ScalarOp::Log1p, x); }
inline Expr sigmoid(Expr x) { return Expr::apply(ScalarOp::Sigmoid, x); }
inline Expr tanh(Expr x) { return Expr::apply(ScalarOp::Tanh, x); }
inline Expr erf(Expr x) { return Expr::apply(ScalarOp::Erf, x); }

// log(1 + exp(x)), without overflow.
inline Expr softplus(Expr x) { return relu(x) + log1p(exp(-abs(x))); }

}  // namespace tael
