#include "ops/range.h"

#include "ops/scalar_math.h"

namespace tael {
namespace {

std::vector<TensorType> infer_range(Graph& /*graph*/, const Node& node) {
  expect_inputs(node, 0);
  const Dims& range = node.get<Dims>("range");
  check_model(range.size() == 2, "a range needs a start and a count");
  node.get<int64_t>("step");
  return {{DType::I64, {range[1]}}};
}

void evaluate_range(const Node& node, const OpCall& call) {
  const int64_t step = node.get<int64_t>("step");
  int64_t next = node.get<Dims>("range")[0].evaluate(call.symbols);
  for (int64_t& element : call.outputs[0].values<int64_t>()) {
    element = next;
    next = math::add(next, step);
  }
}

}  // namespace

const OpDef kRange{"Range", infer_range, evaluate_range};

ValueId add_range(Graph& graph, const Dim& start, const Dim& count, int64_t step) {
  return add_node(graph, {"Range", {}, {{"range", Dims{start, count}}, {"step", step}}})[0];
}

}  // namespace tael
