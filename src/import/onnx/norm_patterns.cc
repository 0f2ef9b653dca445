#include "import/onnx/norm_patterns.h"

#include <algorithm>

#include "import/onnx/constants.h"
#include "ops/map.h"
#include "ops/normalize.h"

namespace tael::onnx {
namespace {

constexpr std::string_view kWrittenOut = "written-out LayerNormalization";

// The operands of the one operation that made `x`, if that was `op`. Otherwise none.
Operands operands_of(Operand x, ScalarOp op) {
  const std::optional<Node> node = x.made_by(kMap);
  if (!node) return {};
  const auto& terms = node->get<Formula>("formula").terms;
  if (terms.back().op != op) return {};
  Operands operands;
  for (int arg = 0; arg < info(op).arity; ++arg) {
    const Formula::Term& term = terms[terms.back().args[arg]];
    if (term.op != ScalarOp::Input) return {};
    operands.emplace_back(x.builder(), node->inputs[term.args[0]]);
  }
  return operands;
}

// What `x` is the mean of, along the last axis.
std::optional<Operand> averaged(Operand x) {
  const std::optional<Node> node = x.made_by(kReduce);
  if (!node || reduction_of(*node) != Reduction::Mean || node->get<int64_t>("axis") != x.rank() - 1)
    return std::nullopt;
  return Operand(x.builder(), node->inputs[0]);
}

Operand layer_norm_of(Operand x, ValueId scale, ValueId shift, double epsilon) {
  const ValueId result = add_layer_norm(x.graph(), x.id(), scale, shift, epsilon);
  x.graph().nodes.back().layers = {std::string(kWrittenOut)};
  return x.builder().adopt(result);
}

std::optional<Operand> match_standardized(Operand centred, Operand deviation) {
  const Operands difference = operands_of(centred, ScalarOp::Subtract);
  const Operands root = operands_of(deviation, ScalarOp::Sqrt);
  if (difference.empty() || root.empty()) return std::nullopt;
  const Operands sum = operands_of(root[0], ScalarOp::Add);
  if (sum.empty() || !sum[1].constant() || product(sum[1].dims()) != 1) return std::nullopt;

  const Operand x = difference[0];
  const std::optional<Operand> source = averaged(difference[1]);
  const std::optional<Operand> squares = averaged(sum[0]);
  if (!source || source->id() != x.id() || !squares || deviation.rank() != x.rank() ||
      !x.dim(-1).is_constant()) {
    return std::nullopt;
  }
  const Operands factors = operands_of(*squares, ScalarOp::Multiply);
  if (factors.empty() || factors[0].id() != centred.id() || factors[1].id() != centred.id())
    return std::nullopt;

  const auto line = [&](double value) {
    return expand(x.builder().scalar(value, x.dtype()), {x.dim(-1)}).id();
  };
  return layer_norm_of(x, line(1), line(0), to_doubles(*sum[1].constant())[0]);
}

bool is_filled_with(const Graph& graph, ValueId line, double value) {
  const Tensor* constant = graph.constant(line);
  return constant && std::ranges::count(to_doubles(*constant), value) == constant->shape()[0];
}

std::optional<Operand> match_scale_or_shift(ScalarOp op, Operand normalized, Operand line) {
  const std::optional<Node> node = normalized.made_by(kLayerNorm);
  if (!node || std::ranges::count(node->layers, kWrittenOut) == 0 || !line.constant() ||
      line.dtype() != normalized.dtype() || line.dims() != Dims{normalized.dim(-1)}) {
    return std::nullopt;
  }
  const Graph& graph = line.graph();
  const bool scales = op == ScalarOp::Multiply;
  if (!is_filled_with(graph, node->inputs[2], 0) ||
      (scales && !is_filled_with(graph, node->inputs[1], 1))) {
    return std::nullopt;
  }
  return layer_norm_of({line.builder(), node->inputs[0]}, scales ? line.id() : node->inputs[1],
                       scales ? node->inputs[2] : line.id(), node->get<double>("epsilon"));
}

}  // namespace

std::optional<Operand> as_layer_norm(ScalarOp op, Operand a, Operand b) {
  if (op == ScalarOp::Divide) return match_standardized(a, b);
  if (op != ScalarOp::Multiply && op != ScalarOp::Add) return std::nullopt;
  return a.constant() ? match_scale_or_shift(op, b, a) : match_scale_or_shift(op, a, b);
}

}  // namespace tael::onnx
