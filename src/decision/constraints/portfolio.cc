#include "decision/constraints/portfolio.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/strings.h"

namespace tael::decision {
namespace {

// To twelve decimals, so that a weight on a bound of 0.3 reads 0.3, and none is below zero.
Value tidy_share(double share) {
  return Value::of_number(std::abs(std::round(share * 1e12)) / 1e12);
}

}  // namespace

void Portfolio::forget(std::span<Value> values) const {
  for (const Asset& asset : assets) values[asset.slot] = Value::unavailable();
  for (const Limit& limit : limits) values[limit.bound_slot] = Value::unavailable();
  values[moved_slot] = Value::unavailable();
}

void Portfolio::write(std::span<const Value> values, JsonWriter& json) const {
  if (!values[moved_slot].is_present()) return;
  json.key("portfolio").begin_object().key("weights").begin_object();
  for (const Asset& asset : assets) json.member(asset.name, values[asset.slot].number());
  json.end_object().key("bound").begin_array();
  for (const Limit& limit : limits) {
    if (values[limit.bound_slot].boolean()) json.value(limit.name);
  }
  json.end_array().member("moved", values[moved_slot].number()).end_object();
}

Allocator::Allocator(const Portfolio& portfolio)
    : portfolio_(portfolio), projection_(static_cast<int>(portfolio.assets.size())) {}

std::string Allocator::allocate(std::span<Value> values) {
  weights_.clear();
  for (const Portfolio::Asset& asset : portfolio_.assets) {
    const Value& proposal = values[asset.proposal_slot];
    if (!proposal.is_present() || std::isinf(proposal.number()))
      return fmt::format("no weight was proposed for '{}'", asset.name);
    weights_.push_back(proposal.number());
  }
  // Percentages or logits have a nearest portfolio too, but it is not what the model meant.
  constexpr double kSlack = 0.05;
  if (const double total = std::accumulate(weights_.begin(), weights_.end(), 0.0);
      std::abs(total - 1) > kSlack)
    return fmt::format("the proposed weights add up to {:.4g}, and not to 1", total);
  add_budget();
  for (const Portfolio::Limit& limit : portfolio_.limits) {
    if (!add_limit(limit, values))
      return fmt::format("the limit '{}' could not be evaluated", limit.name);
  }
  if (!projection_.project(weights_)) return describe_conflict();

  double distance = 0;
  for (size_t i = 0; i < weights_.size(); ++i) {
    const Portfolio::Asset& asset = portfolio_.assets[i];
    distance += std::abs(weights_[i] - values[asset.proposal_slot].number());
    values[asset.slot] = tidy_share(weights_[i]);
  }
  for (const Portfolio::Limit& limit : portfolio_.limits)
    values[limit.bound_slot] = Value::of_bool(is_culprit(limit));
  values[portfolio_.moved_slot] = tidy_share(distance / 2);
  return {};
}

// The weights add up to one, and none is negative.
void Allocator::add_budget() {
  projection_.clear();
  coefficients_.assign(weights_.size(), 1);
  projection_.add_at_least(coefficients_, 1);
  projection_.add_at_most(coefficients_, 1);
  for (size_t i = 0; i < weights_.size(); ++i) {
    std::ranges::fill(coefficients_, 0);
    coefficients_[i] = 1;
    projection_.add_at_least(coefficients_, 0);
  }
  owners_.assign(weights_.size() + 2, nullptr);
}

bool Allocator::add_limit(const Portfolio::Limit& limit, std::span<const Value> values) {
  const Value applies = limit.when ? limit.when->evaluate(values) : Value::of_bool(true);
  if (applies != Value::of_bool(true)) return applies.is_present();
  for (const std::optional<Expression>* side : {&limit.at_least, &limit.at_most}) {
    if (!*side) continue;
    const Value bound = (*side)->evaluate(values);
    if (!bound.is_present()) return false;
    for (const std::vector<double>& sum : limit.sums) {
      if (side == &limit.at_least)
        projection_.add_at_least(sum, bound.number());
      else
        projection_.add_at_most(sum, bound.number());
      owners_.push_back(&limit);
    }
  }
  return true;
}

bool Allocator::is_culprit(const Portfolio::Limit& limit) const {
  return std::ranges::any_of(projection_.culprits(),
                             [&](int culprit) { return owners_[culprit] == &limit; });
}

std::string Allocator::describe_conflict() const {
  std::vector<std::string> names;
  for (const Portfolio::Limit& limit : portfolio_.limits) {
    if (is_culprit(limit)) names.push_back(fmt::format("'{}'", limit.name));
  }
  return fmt::format("no portfolio meets the limits {}", join(names, " and "));
}

}  // namespace tael::decision
