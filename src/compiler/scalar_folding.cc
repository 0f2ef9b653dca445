#include "compiler/scalar_folding.h"

#include "ops/map.h"

namespace tael {

uint64_t fold_term(const Formula& formula, Formula::Term term, std::span<const uint64_t> operands) {
  Formula alone;
  for (int index = 0; index < info(term.op).arity; ++index) {
    const DType dtype = formula.terms[term.args[index]].dtype;
    alone.terms.push_back({.op = ScalarOp::Constant, .dtype = dtype, .bits = operands[index]});
    term.args[index] = index;
  }
  alone.terms.push_back(term);
  uint64_t bits = 0;
  evaluate_formula(alone, {}, {term.dtype, {1}, &bits});
  return bits;
}

}  // namespace tael
