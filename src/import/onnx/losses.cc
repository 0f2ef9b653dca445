// Losses, which a model may give as a score: how unlikely it finds what happened.

#include "import/onnx/indexing.h"
#include "import/onnx/operators.h"

namespace tael::onnx {
namespace {

// `logs` has the classes along axis 1, which the targets lack.
Operand negative_log_likelihood(const Layer& layer, Operand logs) {
  Builder& builder = layer.builder();
  expect_rank(layer.input(1), logs.rank() - 1, "the targets");
  Operand targets = as_indices(layer.input(1));
  const Operand zero = builder.scalar(0, logs.dtype());
  Operand counts = builder.scalar(1, DType::Bool);
  if (layer.has("ignore_index")) {
    counts = map(targets, builder.extent(layer.integer("ignore_index")),
                 [](Expr target, Expr ignored) { return !equal(target, ignored); });
    targets = choose(counts, targets, builder.scalar(0, DType::I64));
  }
  const std::optional<Operand> by_class = layer.optional_input(2);
  const Operand weights =
      by_class ? gather(*by_class, targets, 0) : builder.scalar(1, logs.dtype());
  const Operand picked = squeeze(pick(logs, unsqueeze(targets, {1}), 1), {1});
  const Operand losses = choose(counts, scaled(picked, -1) * weights, zero);

  const std::string reduction = layer.text("reduction", "mean");
  if (reduction == "none") return losses;
  const auto total = [&](Operand x) {
    return reshape(reduce(flatten_from(expand(x, targets.dims()), 0), Reduction::Sum, {0}), {});
  };
  if (reduction == "sum") return total(losses);
  refuse_if(reduction != "mean", fmt::format("the reduction '{}'", reduction));
  return total(losses) / total(choose(counts, weights, zero));
}

Operand likelihood_loss(const Layer& layer) {
  return negative_log_likelihood(layer, layer.input(0));
}

Operands cross_entropy_loss(const Layer& layer) {
  const Operand logs =
      layer.lower_as("LogSoftmax", {layer.input(0)},
                     std::vector<AttributeDef>{{.name = "axis", .value = int64_t{1}}});
  return {negative_log_likelihood(layer, logs), logs};
}

}  // namespace

std::span<const Operator> loss_operators() {
  static const Operator kOperators[] = {
      {"NegativeLogLikelihoodLoss", likelihood_loss, "ignore_index reduction"},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss, "ignore_index reduction"},
  };
  return kOperators;
}

}  // namespace tael::onnx
