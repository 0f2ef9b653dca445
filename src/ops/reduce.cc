#include "ops/reduce.h"

#include <limits>

#include "ops/carry_axis.h"
#include "ops/sums.h"

namespace tael {
namespace {

TensorType reduced_type(const Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  TensorType type = graph.type(node.inputs[0]);
  if (!is_float(type.dtype) && !is_integer(type.dtype)) {
    fail(ErrorCode::Unsupported, "reductions do not take {}", dtype_name(type.dtype));
  }
  type.dims[checked_axis(node, type.rank())] = 1;
  return type;
}

// One line along the reduced axis.
template <class T>
struct Line {
  const T* first;
  int64_t count;
  int64_t stride;

  T operator()(int64_t at) const { return first[at * stride]; }

  template <T (*combine)(T, T)>
  T fold(T start) const {
    for (int64_t at = 0; at < count; ++at) start = combine(start, (*this)(at));
    return start;
  }
};

// Writes reduce(line) for each line of the input.
template <class Reduce>
void reduce_lines(const Node& node, const OpCall& call, Reduce reduce) {
  const TensorView& x = call.inputs[0];
  const AxisSplit split = split_at(x.shape, static_cast<int>(node.get<int64_t>("axis")));
  visit_number(x.dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, bool>) {
      auto* next = static_cast<decltype(reduce(Line<T>{}))*>(call.outputs[0].data);
      for (int64_t outer = 0; outer < split.outer; ++outer) {
        const T* block = x.values<T>().data() + outer * split.extent * split.inner;
        for (int64_t inner = 0; inner < split.inner; ++inner)
          *next++ = reduce(Line<T>{block + inner, split.extent, split.inner});
      }
    }
  });
}

std::vector<TensorType> infer_reduce(Graph& graph, const Node& node) {
  reduction_of(node);
  return {reduced_type(graph, node)};
}

void evaluate_reduce(const Node& node, const OpCall& call) {
  const Reduction reduction = reduction_of(node);
  const bool last_axis = node.get<int64_t>("axis") + 1 == call.inputs[0].shape.rank();
  reduce_lines(node, call, [&]<class T>(const Line<T>& line) -> T {
    using Limits = std::numeric_limits<T>;
    if (reduction == Reduction::Product) return line.template fold<math::multiply<T>>(1);
    if (reduction == Reduction::Min)
      return line.template fold<math::minimum<T>>(Limits::has_infinity ? Limits::infinity()
                                                                       : Limits::max());
    if (reduction == Reduction::Max)
      return line.template fold<math::maximum<T>>(Limits::has_infinity ? -Limits::infinity()
                                                                       : Limits::min());
    // Integers wrap, and so have one sum in any order.
    const T sum = last_axis && std::is_floating_point_v<T> ? interleaved_sum<T>(line.count, line)
                                                           : line.template fold<math::add<T>>(0);
    return reduction == Reduction::Mean ? math::divide(sum, static_cast<T>(line.count)) : sum;
  });
}

std::vector<TensorType> infer_arg_reduce(Graph& graph, const Node& node) {
  const Dims dims = reduced_type(graph, node).dims;
  check_model(reduction_of(node) >= Reduction::Min, "only a minimum or a maximum has a position");
  node.get<int64_t>("last");
  graph.require(graph.type(node.inputs[0]).dims[node.get<int64_t>("axis")] - 1,
                "an empty axis has no largest or smallest element");
  return {{DType::I64, dims}};
}

void evaluate_arg_reduce(const Node& node, const OpCall& call) {
  const bool largest = reduction_of(node) == Reduction::Max;
  const bool last = node.get<int64_t>("last") != 0;
  const auto beats = [&](auto a, auto b) {
    return !math::is_nan(b) && (math::is_nan(a) || (largest ? b < a : a < b));
  };
  reduce_lines(node, call, [&](const auto& line) {
    int64_t best = 0;
    for (int64_t at = 1; at < line.count; ++at) {
      if (last ? !beats(line(best), line(at)) : beats(line(at), line(best))) best = at;
    }
    return best;
  });
}

}  // namespace

const OpDef kReduce{"Reduce", infer_reduce, evaluate_reduce, carry_other_axes};
const OpDef kArgReduce{"ArgReduce", infer_arg_reduce, evaluate_arg_reduce, carry_other_axes};

ValueId add_reduce(Graph& graph, ValueId x, Reduction reduction, int axis) {
  return add_node(graph,
                  {"Reduce",
                   {x},
                   {{"reduction", static_cast<int64_t>(reduction)}, {"axis", int64_t{axis}}}})[0];
}

ValueId add_arg_reduce(Graph& graph, ValueId x, Reduction reduction, int axis, bool last) {
  return add_node(graph, {"ArgReduce",
                          {x},
                          {{"reduction", static_cast<int64_t>(reduction)},
                           {"axis", int64_t{axis}},
                           {"last", int64_t{last}}}})[0];
}

Reduction reduction_of(const Node& node) {
  const int64_t number = node.get<int64_t>("reduction");
  check_model(number >= 0 && number <= static_cast<int64_t>(Reduction::Max),
              "{} is not a reduction", number);
  return static_cast<Reduction>(number);
}

}  // namespace tael
