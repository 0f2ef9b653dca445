#pragma once

#include "import/pmml/scope.h"

namespace tael::pmml {

// A test of a missing value is neither true nor false. With that between the two, "and" is the
// minimum and "or" the maximum.
constexpr double kFalse = 0;
constexpr double kUnknown = 0.5;
constexpr double kTrue = 1;

struct Predicate {
  enum class Kind : uint8_t { True, AtMost, Among, Missing, And, Or, Xor, Surrogate };

  Kind kind = Kind::True;
  bool is_negated = false;

  // AtMost, Among and Missing test one scalar.
  Scalar subject{};
  double threshold = 0;
  std::vector<double> members;                         // Ascending.
  std::shared_ptr<const std::vector<double>> choices;  // All that the subject can hold, if known.

  std::vector<Predicate> parts;

  bool is_always(bool truth) const { return kind == Kind::True && is_negated != truth; }
  // Calls visit for each test of a scalar within it.
  void for_each_test(FunctionRef<void(const Predicate&)> visit) const;

  // Its truth if all its tests read x. Unless `may_be_member`, x stands for the numbers around it
  // that no test lists.
  double truth_at(double x, bool may_be_member) const;
  Scalar truth(ScalarGraph& graph) const;
};

// The predicate of a Node, a Segment or an Attribute.
Predicate read_predicate_of(Xml holder, Scope& scope);

}  // namespace tael::pmml
