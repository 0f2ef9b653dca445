#include "import/pmml/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/lookup.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/reject.h"
#include "ops/sort.h"

namespace tael::pmml {
namespace {

int32_t count_of(const Scalars& all) { return static_cast<int32_t>(all.size()); }

Scalar choose_from(ScalarGraph& graph, Scalar index, std::span<const Scalar> choices,
                   size_t first) {
  if (choices.size() == 1) return choices.front();
  const size_t half = choices.size() / 2;
  const Scalar low = choose_from(graph, index, choices.first(half), first);
  const Scalar high = choose_from(graph, index, choices.subspan(half), first + half);
  return graph.compute([](Expr a, Expr b, Expr i, Expr cut) { return select(i < cut, a, b); }, low,
                       high, index, static_cast<double>(first + half));
}

// The place of x among keys that are too far apart for a table of all whole numbers between them.
Scalar search(ScalarGraph& graph, Scalar x, const std::vector<double>& keys) {
  // The sum also keeps a reader of tables from taking the keys for all the values of an input.
  const Scalar without_negative_zero = graph.compute([](Expr value) { return value + 0.0; }, x);
  const Scalar place = graph.block({without_negative_zero}, 1, [keys](Graph& into, ValueId value) {
    const ValueId listed = into.add_constant(Tensor::of({std::ssize(keys)}, keys));
    return add_cast(into, add_lookup(into, value, listed, false), DType::F64);
  })[0];
  return graph.compute(unless_missing, x, place);
}

}  // namespace

// Three halvings of the angle leave a tangent below 0.2, where twelve terms of the series suffice.
Expr arctangent(Expr x) {
  Expr z = minimum(maximum(x, x.like(-1e150)), x.like(1e150));
  for (int i = 0; i < 3; ++i) z = z / (sqrt(z * z + 1.0) + 1.0);
  Expr series = z.like(0);
  for (int odd = 23; odd > 0; odd -= 2) series = z.like(1.0 / odd) - z * z * series;
  return z * series * 8.0;
}

Expr normal_distribution(Expr x) { return (erf(x / std::numbers::sqrt2) + 1.0) * 0.5; }

std::optional<Scalar> to_probability(ScalarGraph& graph, std::string_view link, Scalar x) {
  static constexpr std::pair<std::string_view, Expr (*)(Expr)> kInverses[] = {
      {"logit", sigmoid},
      {"probit", normal_distribution},
      {"cloglog", [](Expr y) { return -expm1(-exp(y)); }},
      {"loglog", [](Expr y) { return exp(-exp(-y)); }},
      {"cauchit", [](Expr y) { return arctangent(y) / std::numbers::pi + 0.5; }},
  };
  for (const auto& [name, inverse] : kInverses) {
    if (name == link) return graph.compute(inverse, x);
  }
  return std::nullopt;
}

Scalar or_else(ScalarGraph& graph, Scalar x, Scalar if_missing) {
  if (graph.is_present(x) || if_missing == graph.constant(kMissing)) return x;
  const Scalar result =
      graph.compute([](Expr a, Expr b) { return select(is_nan(a), b, a); }, x, if_missing);
  return graph.is_present(if_missing) ? graph.present(result) : result;
}

Scalar missing_with(ScalarGraph& graph, Scalar x, Scalar other) {
  if (graph.is_present(other)) return x;
  return graph.compute([](Expr a, Expr b) { return a + b * 0.0; }, x, other);
}

Scalar either(ScalarGraph& graph, Scalar condition, Scalar if_true, Scalar if_false) {
  if (const std::optional<double> fixed = graph.constant_value(condition))
    return *fixed == 1 ? if_true : if_false;
  const Scalar result =
      graph.compute([](Expr a, Expr b, Expr test) { return select(equal(test, a.like(1)), a, b); },
                    if_true, if_false, condition);
  return graph.is_present(if_true) && graph.is_present(if_false) ? graph.present(result) : result;
}

Scalar choose(ScalarGraph& graph, Scalar index, std::span<const Scalar> choices) {
  Scalars all(choices.begin(), choices.end());
  all.push_back(graph.constant(kMissing));
  if (const std::optional<double> fixed = graph.constant_value(index))
    return *fixed >= 0 && *fixed < std::ssize(all) ? all[static_cast<size_t>(*fixed)] : all.back();
  return choose_from(graph, index, all, 0);
}

Scalar fail_where(ScalarGraph& graph, Scalar x, Scalar fault, const std::string& reason) {
  if (graph.constant_value(fault) == 0) return x;
  const Scalar flag = either(graph, fault, graph.constant(kMissing), graph.constant(0));
  const Scalar zero = graph.block({flag}, 1, [reason](Graph& into, ValueId value) {
    return add_reject_nan(into, value, reason);
  })[0];
  const Scalar result = graph.compute([](Expr a, Expr b) { return a + b; }, x, zero);
  return graph.is_present(x) ? graph.present(result) : result;
}

Scalar look_up(ScalarGraph& graph, Scalar x, const std::map<double, double>& table,
               double otherwise, double if_missing) {
  if (const std::optional<double> fixed = graph.constant_value(x)) {
    if (std::isnan(*fixed)) return graph.constant(if_missing);
    return graph.constant(table.contains(*fixed) ? table.at(*fixed) : otherwise);
  }
  std::vector<double> keys;
  std::vector<double> values;
  for (const auto& [key, value] : table) {
    keys.push_back(key + 0.0);
    values.push_back(value);
  }
  const double low = keys.empty() ? 0 : keys.front();
  const double span = keys.empty() ? 0 : keys.back() - low + 1;
  const auto is_whole = [](double key) { return std::abs(key) < 0x1p52 && key == std::floor(key); };
  Scalar place{};
  if (std::ranges::all_of(keys, is_whole) && span <= 4 * std::ssize(keys) + 64) {
    values.assign(static_cast<size_t>(span), otherwise);
    for (const auto& [key, value] : table) values[static_cast<size_t>(key - low)] = value;
    place = graph.compute(
        [](Expr key, Expr first, Expr size) {
          const Expr is_within =
              (key >= first) & (key < first + size) & equal(key, round_down(key));
          return unless_missing(key, select(is_within, key - first, size));
        },
        x, low, span);
  } else {
    place = search(graph, x, keys);
  }
  values.push_back(otherwise);
  return graph.pick(graph.is_present(x) ? graph.present(place) : place, values, if_missing);
}

Scalar rank_among(ScalarGraph& graph, Scalar x, std::span<const double> cuts) {
  constexpr size_t kCutsInAFormula = 32;
  Scalars counts;
  do {
    const std::span<const double> some = cuts.first(std::min(cuts.size(), kCutsInAFormula));
    cuts = cuts.subspan(some.size());
    counts.push_back(graph.compute(
        [&](Expr value) {
          Expr count = value.like(0);
          for (const double cut : some) count = count + cast(value > cut, DType::F64);
          return unless_missing(value, count);
        },
        x));
  } while (!cuts.empty());
  const Scalar rank = sum(graph, counts);
  return graph.is_present(x) ? graph.present(rank) : rank;
}

double just_below(double x) { return std::nextafter(x, -kInfinity); }

Scalar fold(ScalarGraph& graph, Scalars all, Expr (*combine)(Expr, Expr)) {
  while (all.size() > 1) {
    Scalars pairs;
    for (size_t i = 0; i < all.size(); i += 2)
      pairs.push_back(i + 1 < all.size() ? graph.compute(combine, all[i], all[i + 1]) : all[i]);
    all = std::move(pairs);
  }
  return all.front();
}

Scalar sum(ScalarGraph& graph, Scalars all) {
  std::erase(all, graph.constant(0));
  if (all.empty()) return graph.constant(0);
  return fold(graph, std::move(all), [](Expr a, Expr b) { return a + b; });
}

Scalar count_present(ScalarGraph& graph, const Scalars& all) {
  Scalars flags;
  for (const Scalar x : all) {
    flags.push_back(graph.is_present(x) ? graph.constant(1)
                                        : graph.compute([](Expr a) { return !is_nan(a); }, x));
  }
  return sum(graph, flags);
}

Scalar median(ScalarGraph& graph, const Scalars& all) {
  const Scalars sorted = graph.block(all, count_of(all), add_sort);  // With the missing last.
  const Scalar count = count_present(graph, all);
  const auto middle = [&](double shift) {
    const auto place = [](Expr n, Expr less) {
      return select(n > 0.0, round_down((n - less) / 2.0), missing_like(n));
    };
    return choose(graph, graph.compute(place, count, shift), sorted);
  };
  return graph.compute([](Expr a, Expr b) { return (a + b) / 2.0; }, middle(1), middle(0));
}

Scalar place_of_largest(ScalarGraph& graph, const Scalars& all) {
  const Scalar place = graph.block(all, 1, [](Graph& into, ValueId values) {
    return add_cast(into, add_arg_reduce(into, values, Reduction::Max, 1), DType::F64);
  })[0];
  return graph.is_present(all.front()) ? graph.present(place)
                                       : graph.compute(unless_missing, all.front(), place);
}

Scalars shares(ScalarGraph& graph, Scalars all) {
  const Scalar total = sum(graph, all);
  for (Scalar& x : all) x = graph.compute([](Expr a, Expr b) { return a / b; }, x, total);
  return all;
}

Scalars softmax(ScalarGraph& graph, const Scalars& all) {
  return graph.block(all, count_of(all), add_softmax);
}

Scalars weighted_sums(ScalarGraph& graph, std::span<const WeightedSum> sums) {
  std::map<Scalar, int64_t> rows;
  std::vector<size_t> long_sums;
  Scalars results;
  for (const auto& [intercept, weights] : sums) {
    results.push_back(graph.constant(intercept));
    if (weights.size() == 1) {
      results.back() = graph.compute([](Expr x, Expr weight, Expr b) { return x * weight + b; },
                                     weights.begin()->first, weights.begin()->second, intercept);
    } else if (weights.size() > 1) {
      long_sums.push_back(results.size() - 1);
      for (const auto& [x, weight] : weights) rows[x];
    }
  }
  if (long_sums.empty()) return results;

  Scalars terms;
  for (auto& [x, row] : rows) {
    row = std::ssize(terms);
    terms.push_back(x);
  }
  const int64_t width = std::ssize(long_sums);
  graph.spend(8 * width * std::ssize(terms));
  std::vector<double> matrix(terms.size() * width);
  for (int64_t column = 0; column < width; ++column) {
    for (const auto& [x, weight] : sums[long_sums[column]].weights)
      matrix[rows[x] * width + column] = weight;
  }
  const Tensor weights = Tensor::of({std::ssize(terms), width}, matrix);
  const Scalars products =
      graph.block(terms, static_cast<int32_t>(width), [weights](Graph& into, ValueId x) {
        return add_matmul(into, x, into.add_constant(weights));
      });
  for (int64_t column = 0; column < width; ++column) {
    Scalar& result = results[long_sums[column]];
    result = graph.compute([](Expr a, Expr b) { return a + b; }, products[column], result);
  }
  return results;
}

}  // namespace tael::pmml
