#include "ops/couple.h"

#include <algorithm>
#include <cmath>

#include "ops/carry_axis.h"

namespace tael {
namespace {

constexpr int64_t kMostCoupledClasses = 1024;

std::vector<TensorType> infer_couple(Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  const int64_t classes = node.get<int64_t>("classes");
  TensorType result = graph.type(node.inputs[0]);
  check_model(result.dtype == DType::F32 && result.rank() > 0, "CouplePairs takes float32 rows");
  check_model(classes >= 2 && classes <= kMostCoupledClasses,
              "pairs are coupled for 2 to {} classes, not {}", kMostCoupledClasses, classes);
  unify(graph, result.dims.back(), classes * (classes - 1) / 2);
  result.dims.back() = classes;
  return {result};
}

// Minimises p' Q p over the p that sum to 1, by one coordinate at a time.
void minimise_on_simplex(std::span<const double> q, std::span<double> p, std::span<double> slope) {
  const size_t n = p.size();
  std::ranges::fill(p, 1.0 / static_cast<double>(n));
  for (size_t round = 0; round < std::max<size_t>(100, n); ++round) {
    double value = 0;
    for (size_t i = 0; i < n; ++i) {
      slope[i] = 0;
      for (size_t j = 0; j < n; ++j) slope[i] += q[i * n + j] * p[j];
      value += p[i] * slope[i];
    }
    // A NaN is never settled, and so reaches every probability.
    const auto is_settled = [&](double s) {
      return std::abs(s - value) < 0.005 / static_cast<double>(n);
    };
    if (std::ranges::all_of(slope, is_settled)) return;
    for (size_t i = 0; i < n; ++i) {
      const double step = (value - slope[i]) / q[i * n + i];
      p[i] += step;
      value = (value + step * (step * q[i * n + i] + 2 * slope[i])) / (1 + step) / (1 + step);
      for (size_t j = 0; j < n; ++j) {
        slope[j] = (slope[j] + step * q[i * n + j]) / (1 + step);
        p[j] /= 1 + step;
      }
    }
  }
}

void evaluate_couple(const Node& node, const OpCall& call) {
  const auto n = static_cast<size_t>(node.get<int64_t>("classes"));
  thread_local std::vector<double> scratch;
  scratch.resize(n * (n + 2));
  const auto q = std::span(scratch).first(n * n);
  const auto p = std::span(scratch).subspan(n * n, n);
  const float* next = call.inputs[0].values<float>().data();
  for (auto rest = call.outputs[0].values<float>(); !rest.empty(); rest = rest.subspan(n)) {
    std::ranges::fill(q, 0);
    for (size_t i = 0; i < n; ++i) {
      for (size_t j = i + 1; j < n; ++j) {
        const double wins = *next++;
        q[i * n + i] += (1 - wins) * (1 - wins);
        q[j * n + j] += wins * wins;
        q[i * n + j] = q[j * n + i] = -wins * (1 - wins);
      }
    }
    minimise_on_simplex(q, p, std::span(scratch).last(n));
    for (size_t i = 0; i < n; ++i) rest[i] = static_cast<float>(p[i]);
  }
}

}  // namespace

const OpDef kCouplePairs{"CouplePairs", infer_couple, evaluate_couple, carry_leading_axes};

ValueId add_couple_pairs(Graph& graph, ValueId x, int64_t classes) {
  return add_node(graph, {"CouplePairs", {x}, {{"classes", classes}}})[0];
}

}  // namespace tael
