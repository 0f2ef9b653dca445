#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decision/constraints/projection.h"
#include "decision/rules/expression.h"
#include "json/writer.h"

// A model may propose any portfolio, but a client may be given only one that keeps the firm's
// limits. Each limit bounds a weighted sum of the assets, and may depend on the request. The answer
// is the allowed portfolio that lies nearest to the proposal, with the limits that bound it.

namespace tael::decision {

// A folder's `portfolio`: the weights that a model proposes, and hard limits on them.
struct Portfolio {
  struct Asset {
    std::string name;
    int32_t proposal_slot = 0;
    int32_t slot = 0;
  };
  struct Limit {
    std::string name;
    // The bounds hold for each of these weighted sums, which have a coefficient for every asset.
    std::vector<std::vector<double>> sums;
    std::optional<Expression> at_least;
    std::optional<Expression> at_most;
    std::optional<Expression> when;
    int32_t bound_slot = 0;
  };

  std::vector<Asset> assets;
  std::vector<Limit> limits;
  int32_t moved_slot = 0;

  // Makes all its values unavailable.
  void forget(std::span<Value> values) const;
  // Writes the member "portfolio", unless there is none among the values.
  void write(std::span<const Value> values, JsonWriter& json) const;
};

// Finds the allowed portfolio that is nearest to the one proposed. One thread at a time.
class Allocator {
 public:
  // The portfolio must outlive the allocator.
  explicit Allocator(const Portfolio& portfolio);

  // Reads the proposal and the bounds from the values, and puts its results there. Returns what
  // went wrong, or nothing.
  std::string allocate(std::span<Value> values);

 private:
  void add_budget();
  // False if the limit cannot be evaluated.
  bool add_limit(const Portfolio::Limit& limit, std::span<const Value> values);
  bool is_culprit(const Portfolio::Limit& limit) const;
  std::string describe_conflict() const;

  const Portfolio& portfolio_;
  constraints::Projection projection_;
  std::vector<const Portfolio::Limit*> owners_;  // Of the projection's limits; null for the budget.
  std::vector<double> weights_;
  std::vector<double> coefficients_;
};

}  // namespace tael::decision
