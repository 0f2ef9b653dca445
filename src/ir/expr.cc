#include "ir/expr.h"

#include <algorithm>
#include <cstring>

#include "ir/dtype.h"

namespace tael {

Expr::Expr(Formula& formula, const Formula::Term& term)
    : formula_(&formula),
      term_(static_cast<int32_t>(std::ranges::find(formula.terms, term) - formula.terms.begin())) {
  if (term_ == std::ssize(formula.terms)) formula.terms.push_back(term);
}

Expr Expr::input(Formula& formula, int index, DType dtype) {
  return {formula, {ScalarOp::Input, dtype, {index}}};
}

Expr Expr::apply(ScalarOp op, std::span<const Expr> args) {
  if (args.empty() || std::ssize(args) != info(op).arity) {
    fail(ErrorCode::Internal, "{} takes {} operands", info(op).name, info(op).arity);
  }
  Formula::Term term{op, info(op).gives_bool ? DType::Bool : args.back().dtype()};
  std::ranges::transform(args, term.args.begin(), &Expr::term_);
  return {*args[0].formula_, term};
}

Expr Expr::splice(Formula& into, const Formula& other, std::span<const Expr> inputs) {
  std::vector<Expr> copies;
  for (Formula::Term term : other.terms) {
    for (int arg = 0; arg < info(term.op).arity; ++arg)
      term.args[arg] = copies[term.args[arg]].term_;
    copies.push_back(term.op == ScalarOp::Input ? inputs[term.args[0]] : Expr(into, term));
  }
  return copies.back();
}

Expr Expr::like(double value) const {
  return visit_number(dtype(), [&]<class T>(T) {
    const T element = static_cast<T>(value);
    return constant(dtype(), &element);
  });
}

Expr Expr::constant(DType dtype, const void* element) const {
  if (dtype == DType::String)
    fail(ErrorCode::Unsupported, "element-wise operators do not take strings");
  Formula::Term term{ScalarOp::Constant, dtype};
  std::memcpy(&term.bits, element, element_size(dtype));
  return {*formula_, term};
}

Formula Expr::finish() const {
  const auto& terms = formula_->terms;
  std::vector<bool> needed(term_ + 1);
  needed[term_] = true;
  for (int32_t index = term_; index >= 0; --index) {
    for (int arg = 0; needed[index] && arg < info(terms[index].op).arity; ++arg)
      needed[terms[index].args[arg]] = true;
  }
  Formula result;
  std::vector<int32_t> moved_to(term_ + 1);
  for (int32_t index = 0; index <= term_; ++index) {
    if (!needed[index]) continue;
    moved_to[index] = static_cast<int32_t>(result.terms.size());
    Formula::Term& term = result.terms.emplace_back(terms[index]);
    for (int arg = 0; arg < info(term.op).arity; ++arg) term.args[arg] = moved_to[term.args[arg]];
  }
  return result;
}

Expr cast(Expr x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const bool by_way_of_f32 =
      (is_half(x.dtype()) || is_half(dtype)) && x.dtype() != DType::F32 && dtype != DType::F32;
  if (by_way_of_f32) x = cast(x, DType::F32);
  return {*x.formula_, {ScalarOp::Cast, dtype, {x.term_}}};
}

Expr select(Expr condition, Expr if_true, Expr if_false) {
  return Expr::apply(ScalarOp::Select, std::array{condition, if_true, if_false});
}

}  // namespace tael
