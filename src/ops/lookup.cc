#include "ops/lookup.h"

#include <algorithm>

#include "ops/carry_axis.h"

namespace tael {
namespace {

std::vector<TensorType> infer_lookup(Graph& graph, const Node& node) {
  expect_inputs(node, 2);
  node.get<int64_t>("required");
  const TensorType& x = graph.type(node.inputs[0]);
  const Tensor* keys = graph.constant(node.inputs[1]);
  check_model(keys != nullptr && keys->shape().rank() == 1,
              "a look-up needs a constant list of keys");
  check_model(keys->dtype() == x.dtype, "the keys are {}, but the values to look up are {}",
              dtype_name(keys->dtype()), dtype_name(x.dtype));
  visit_key(x.dtype, [&]<class T>(T) {
    const auto values = keys->values<T>();
    for (size_t at = 1; at < values.size(); ++at)
      check_model(key_precedes(values[at - 1], values[at]), "a look-up's keys are not in order");
  });
  return {{DType::I64, x.dims}};
}

void evaluate_lookup(const Node& node, const OpCall& call) {
  const bool required = node.get<int64_t>("required") != 0;
  const auto positions = call.outputs[0].values<int64_t>();
  visit_key(call.inputs[0].dtype, [&]<class T>(T) {
    const auto x = call.inputs[0].values<T>();
    const auto keys = call.inputs[1].values<T>();
    for (int64_t at = 0; at < std::ssize(x); ++at) {
      const auto key = std::lower_bound(keys.begin(), keys.end(), x[at], key_precedes<T>);
      if (key != keys.end() && !key_precedes(x[at], *key)) {
        positions[at] = key - keys.begin();
      } else if (required) {
        call.reject(0, at);
        positions[at] = 0;
      } else {
        positions[at] = std::ssize(keys);
      }
    }
  });
}

std::string describe_lookup_fault(const Graph& graph, const Node& node) {
  return fmt::format("a value of '{}' is not among the {} categories that the model knows",
                     graph.values[node.inputs[0]].name,
                     graph.type(node.inputs[1]).dims[0].constant());
}

}  // namespace

const OpDef kLookup{"Lookup", infer_lookup, evaluate_lookup, carry_broadcast_axis,
                    describe_lookup_fault};

ValueId add_lookup(Graph& graph, ValueId x, ValueId keys, bool required) {
  return add_node(graph, {"Lookup", {x, keys}, {{"required", int64_t{required}}}})[0];
}

}  // namespace tael
