#include "ops/scalar_loop.h"

#include "ir/dtype.h"
#include "ops/scalar_table.h"

namespace tael {
namespace {

template <auto function>
struct PlainLoop {
  static void run(void* out, const void* const* args, int64_t count) {
    loop_over<function>(function, out, args, count);
  }
};

ScalarLoop cast_loop(DType from, DType to) {
  if (from == DType::F16) return PlainLoop<math::cast<float, math::Float16>>::run;
  if (from == DType::BF16) return PlainLoop<math::cast<float, math::BFloat16>>::run;
  if (to == DType::F16) return PlainLoop<math::cast<math::Float16, float>>::run;
  if (to == DType::BF16) return PlainLoop<math::cast<math::BFloat16, float>>::run;
  return visit_number(from, [&]<class From>(From) {
    return visit_number(
        to, []<class To>(To) -> ScalarLoop { return PlainLoop<math::cast<To, From>>::run; });
  });
}

}  // namespace

DType operand_type(const Formula& formula, const Formula::Term& term) {
  return formula.terms[term.args[info(term.op).arity - 1]].dtype;
}

ScalarLoop find_scalar_loop(const Formula& formula, const Formula::Term& term) {
  const DType operand = operand_type(formula, term);
  if (term.op == ScalarOp::Cast) return cast_loop(operand, term.dtype);
  return visit_number(operand, [&]<class T>(T) { return select_loop<PlainLoop, T>(term.op); });
}

}  // namespace tael
