#include "import/pmml/scalar_graph.h"

#include <algorithm>
#include <cmath>

#include "ops/map.h"

namespace tael::pmml {
namespace {

template <class... Parts>
void append_bytes(std::string& key, const Parts&... parts) {
  (key.append(reinterpret_cast<const char*>(&parts), sizeof parts), ...);
}

// The place of `item` in `all`, to which it is added if no earlier one had its key.
template <class Item>
int32_t keep_once(std::unordered_map<std::string, int32_t>& known, std::string key,
                  std::vector<Item>& all, Item item) {
  const auto [entry, is_new] = known.try_emplace(std::move(key), all.size());
  if (is_new) all.push_back(std::move(item));
  return entry->second;
}

}  // namespace

void ScalarGraph::spend(int64_t work) {
  budget_ -= work;
  check_model(budget_ >= 0, "the model expands to far more than its file's size");
}

Scalar ScalarGraph::add(Step added, std::span<const Scalar> reads) {
  for (const Scalar x : reads) added.depth = std::max(added.depth, step(x).depth + 1);
  check_model(added.depth <= kMostSteps, "a result is more than {} steps from the inputs",
              kMostSteps);
  check_model(steps_.size() < kMostScalars, "the model computes more than {} values for a row",
              kMostScalars);
  steps_.push_back(std::move(added));
  return static_cast<Scalar>(steps_.size() - 1);
}

Scalar ScalarGraph::add_once(Step added) {
  spend(8);
  std::string key;
  append_bytes(key, added.kind, added.source, added.value);
  for (const Scalar x : added.args) append_bytes(key, x);
  if (const auto known = known_steps_.find(key); known != known_steps_.end()) return known->second;
  const Scalars reads = added.args;
  return known_steps_[key] = add(std::move(added), reads);
}

Scalar ScalarGraph::constant(double value) {
  const bool is_present = !std::isnan(value);
  return add_once({.value = is_present ? value : kMissing, .is_present = is_present});
}

std::optional<double> ScalarGraph::constant_value(Scalar x) const {
  return step(x).kind == Kind::Constant ? std::optional(step(x).value) : std::nullopt;
}

Scalar ScalarGraph::present(Scalar x) {
  if (step(x).kind != Kind::Constant) step(x).is_present = true;
  return x;
}

Scalar ScalarGraph::compute_list(Scalars args, FunctionRef<Expr(std::span<const Expr>)> formula) {
  Formula terms;
  std::vector<Expr> inputs;
  std::vector<TensorView> constants;
  for (const Scalar x : args) {
    inputs.push_back(Expr::input(terms, static_cast<int>(inputs.size()), DType::F64));
    if (step(x).kind == Kind::Constant) constants.push_back({DType::F64, {}, &step(x).value});
  }
  const Expr result = formula(inputs);
  Formula whole = cast(result, DType::F64).finish();
  spend(std::ssize(whole.terms));
  if (constants.size() == args.size()) {
    double value = 0;
    evaluate_formula(whole, constants, {DType::F64, {}, &value});
    return constant(value);
  }
  std::string key;
  for (const Formula::Term& term : whole.terms)
    append_bytes(key, term.op, term.dtype, term.args, term.bits);
  append_bytes(key, args.size());
  return add_once({.kind = Kind::Formula,
                   .source = keep_once(known_formulas_, key, formulas_, std::move(whole)),
                   .args = std::move(args),
                   .is_present = result.dtype() == DType::Bool});
}

Scalar ScalarGraph::pick(Scalar index, std::vector<double> table, double if_missing) {
  spend(8 * std::ssize(table));
  if (const std::optional<double> fixed = constant_value(index))
    return constant(std::isnan(*fixed) ? if_missing : table.at(static_cast<size_t>(*fixed)));
  const bool has_gap = std::ranges::any_of(table, [](double x) { return std::isnan(x); }) ||
                       (std::isnan(if_missing) && !is_present(index));
  table.insert(table.begin(), if_missing);
  std::string key;
  for (const double value : table) append_bytes(key, value);
  return add_once({.kind = Kind::Pick,
                   .source = keep_once(known_tables_, key, tables_, std::move(table)),
                   .args = {index},
                   .is_present = !has_gap});
}

Scalars ScalarGraph::add_block(Kind kind, int32_t width, Block added) {
  spend(int64_t{width} * (std::ssize(added.args) + 8));
  for (int32_t i = 0; i < width; ++i) {
    added.results.push_back(
        add({.kind = kind, .source = static_cast<int32_t>(blocks_.size())}, added.args));
  }
  return blocks_.emplace_back(std::move(added)).results;
}

Scalars ScalarGraph::block(Scalars args, int32_t width, WriteBlock write) {
  return add_block(Kind::Block, width, {.args = std::move(args), .write_block = std::move(write)});
}

Scalars ScalarGraph::trees(Scalars features, int32_t leaf_width, int32_t width, WriteTrees write) {
  if (features.empty()) features = {constant(0)};  // A forest must have one.
  return add_block(
      Kind::Trees, width,
      {.args = std::move(features), .write_trees = std::move(write), .leaf_width = leaf_width});
}

}  // namespace tael::pmml
