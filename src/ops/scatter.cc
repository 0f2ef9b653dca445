#include "ops/scatter.h"

#include <algorithm>

#include "ops/carry_axis.h"
#include "ops/scalar_math.h"

namespace tael {
namespace {

enum ScatterInput { kTarget, kPlaces, kUpdates };

std::vector<TensorType> infer_scatter(Graph& graph, const Node& node) {
  expect_inputs(node, 3);
  const TensorType& x = graph.type(node.inputs[kTarget]);
  const TensorType& indices = graph.type(node.inputs[kPlaces]);
  const TensorType& updates = graph.type(node.inputs[kUpdates]);
  if (indices.dtype != DType::I64 || updates.dtype != x.dtype || indices.rank() != x.rank() ||
      updates.rank() != x.rank()) {
    fail(ErrorCode::InvalidModel, "{} cannot be scattered into {} by {}", graph.describe(updates),
         graph.describe(x), graph.describe(indices));
  }
  if (merge_of(node) != Merge::Replace && !is_float(x.dtype) && !is_integer(x.dtype))
    fail(ErrorCode::Unsupported, "scattered {} can only replace", dtype_name(x.dtype));

  const int scattered = checked_axis(node, x.rank());
  unify(graph, indices.dims[scattered], updates.dims[scattered]);
  for (const auto& [first, end] : {std::pair(0, scattered), std::pair(scattered + 1, x.rank())}) {
    const bool shared = product(std::span(indices.dims).subspan(first, end - first)) == 1;
    for (int axis = first; axis < end; ++axis) {
      unify(graph, x.dims[axis], updates.dims[axis]);
      if (!shared) unify(graph, x.dims[axis], indices.dims[axis]);
    }
  }
  return {x};
}

// Calls merge(target, update, count) for each run of elements that share an index, in order.
template <class MergeRun>
void for_each_update(const Node& node, const OpCall& call, MergeRun merge) {
  const int axis = static_cast<int>(node.get<int64_t>("axis"));
  const AxisSplit x = split_at(call.inputs[kTarget].shape, axis);
  const AxisSplit places = split_at(call.inputs[kPlaces].shape, axis);
  const int64_t* indices = call.inputs[kPlaces].values<int64_t>().data();
  const int64_t run = places.inner == 1 ? x.inner : 1;
  int64_t update = 0;
  for (int64_t outer = 0; outer < x.outer; ++outer) {
    int64_t at = places.outer == 1 ? 0 : outer * places.extent * places.inner;
    for (int64_t step = 0; step < places.extent; ++step) {
      for (int64_t inner = 0; inner < places.inner; ++inner, ++at, update += run) {
        const int64_t index = indices[at] < 0 ? indices[at] + x.extent : indices[at];
        if (index >= 0 && index < x.extent)
          merge((outer * x.extent + index) * x.inner + inner, update, run);
        else
          call.reject(kPlaces, at);
      }
    }
  }
}

template <class T, T (*combine)(T, T)>
void merge_updates(const Node& node, const OpCall& call) {
  T* result = call.outputs[0].values<T>().data();
  const T* updates = call.inputs[kUpdates].values<T>().data();
  for_each_update(node, call, [&](int64_t target, int64_t update, int64_t count) {
    T* __restrict into = result + target;
    for (int64_t i = 0; i < count; ++i) into[i] = combine(into[i], updates[update + i]);
  });
}

void evaluate_scatter(const Node& node, const OpCall& call) {
  const TensorView& x = call.inputs[kTarget];
  auto* result = static_cast<std::byte*>(call.outputs[0].data);
  std::copy_n(static_cast<const std::byte*>(x.data), byte_size(x.dtype, x.shape), result);
  const Merge merge = merge_of(node);
  if (merge == Merge::Replace) {
    const auto* updates = static_cast<const std::byte*>(call.inputs[kUpdates].data);
    const auto size = static_cast<int64_t>(element_size(x.dtype));
    return for_each_update(node, call, [&](int64_t target, int64_t update, int64_t count) {
      std::copy_n(updates + update * size, count * size, result + target * size);
    });
  }
  visit_number(x.dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, bool>) {
      if (merge == Merge::Add) merge_updates<T, math::add<T>>(node, call);
      if (merge == Merge::Multiply) merge_updates<T, math::multiply<T>>(node, call);
      if (merge == Merge::Min) merge_updates<T, math::minimum<T>>(node, call);
      if (merge == Merge::Max) merge_updates<T, math::maximum<T>>(node, call);
    }
  });
}

std::string describe_scatter_fault(const Graph& graph, const Node& node) {
  const Dim& extent = graph.type(node.inputs[kTarget]).dims[node.get<int64_t>("axis")];
  return fmt::format("an index to write at is out of range for an axis of {}",
                     extent.to_string(graph.symbols));
}

}  // namespace

const OpDef kScatter{"Scatter", infer_scatter, evaluate_scatter, carry_other_axes,
                     describe_scatter_fault};

ValueId add_scatter(Graph& graph, ValueId x, ValueId indices, ValueId updates, int axis,
                    Merge merge) {
  return add_node(graph, {"Scatter",
                          {x, indices, updates},
                          {{"axis", int64_t{axis}}, {"merge", static_cast<int64_t>(merge)}}})[0];
}

Merge merge_of(const Node& node) {
  const int64_t number = node.get<int64_t>("merge");
  check_model(number >= 0 && number <= static_cast<int64_t>(Merge::Max), "{} is not a merge",
              number);
  return static_cast<Merge>(number);
}

}  // namespace tael
