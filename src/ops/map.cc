#include "ops/map.h"

#include <algorithm>
#include <cstring>

#include "ops/carry_axis.h"
#include "ops/scalar_loop.h"
#include "ops/strides.h"

namespace tael {
namespace {

std::vector<TensorType> infer_map(Graph& graph, const Node& node) {
  check_model(!node.inputs.empty(), "an element-wise operator needs an input");
  Dims dims;
  std::vector<DType> dtypes;
  for (const ValueId input : node.inputs) {
    dims = broadcast(graph, dims, graph.type(input).dims);
    dtypes.push_back(graph.type(input).dtype);
  }
  const auto& formula = node.get<Formula>("formula");
  validate(formula, dtypes);
  return {{formula.dtype(), dims}};
}

void evaluate_map(const Node& node, const OpCall& call) {
  evaluate_formula(node.get<Formula>("formula"), call.inputs, call.outputs[0]);
}

}  // namespace

const OpDef kMap{"Map", infer_map, evaluate_map, carry_broadcast_axis};

ValueId add_map(Graph& graph, const std::vector<ValueId>& inputs,
                FunctionRef<Expr(std::span<const Expr>)> formula) {
  Formula terms;
  std::vector<Expr> args;
  args.reserve(inputs.size());
  for (const ValueId input : inputs)
    args.push_back(Expr::input(terms, std::ssize(args), graph.type(input).dtype));
  return add_node(graph, {"Map", inputs, {{"formula", formula(args).finish()}}})[0];
}

ValueId add_map(Graph& graph, ValueId x, FunctionRef<Expr(Expr)> formula) {
  return add_map(graph, std::vector{x},
                 [&](std::span<const Expr> args) { return formula(args[0]); });
}

ValueId add_map(Graph& graph, ValueId a, ValueId b, FunctionRef<Expr(Expr, Expr)> formula) {
  return add_map(graph, std::vector{a, b},
                 [&](std::span<const Expr> args) { return formula(args[0], args[1]); });
}

ValueId add_cast(Graph& graph, ValueId x, DType dtype) {
  if (graph.type(x).dtype == dtype) return x;
  return add_map(graph, x, [&](Expr element) { return cast(element, dtype); });
}

void evaluate_formula(const Formula& formula, std::span<const TensorView> inputs,
                      const MutableTensorView& output) {
  const int rank = static_cast<int>(output.shape.rank());
  std::vector<Tensor> results;
  for (const Formula::Term& term : formula.terms) {
    const MutableTensorView result = results.emplace_back(term.dtype, output.shape).mutable_view();
    if (term.op == ScalarOp::Input) {
      const TensorView& input = inputs[term.args[0]];
      copy_strided(input.data, broadcast_strides(input.shape, rank), result);
    } else if (term.op == ScalarOp::Constant) {
      copy_strided(&term.bits, broadcast_strides(Shape{}, rank), result);
    } else {
      std::array<const void*, 3> args{};
      for (int arg = 0; arg < info(term.op).arity; ++arg)
        args[arg] = results[term.args[arg]].view().data;
      find_scalar_loop(formula, term)(result.data, args.data(), output.shape.elements());
    }
  }
  std::ranges::copy(results.back().buffer().bytes(), static_cast<std::byte*>(output.data));
}

}  // namespace tael
