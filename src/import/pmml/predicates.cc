#include "import/pmml/predicates.h"

#include <algorithm>
#include <cmath>

#include "import/pmml/arithmetic.h"

namespace tael::pmml {
namespace {

using Kind = Predicate::Kind;

Predicate among(const Term& term, std::vector<double> members, bool is_negated) {
  std::erase_if(members, [](double x) { return std::isnan(x); });
  std::ranges::sort(members);
  const bool has_choices = term.type == Type::Text && term.source == Term::kNoSource;
  return {.kind = Kind::Among,
          .is_negated = is_negated,
          .subject = term.scalar,
          .members = std::move(members),
          .choices = has_choices ? term.choices : nullptr};
}

Predicate read_comparison(Xml element, Scope& scope) {
  const Term term = scope.field(element.get("field"), element);
  const std::string_view test = element.get("operator");
  if (test == "isMissing" || test == "isNotMissing")
    return {.kind = Kind::Missing, .is_negated = test != "isMissing", .subject = term.scalar};
  const double value = scope.texts.value_of(term, element.get("value"), element);
  if (test == "equal" || test == "notEqual") return among(term, {value}, test != "equal");

  const bool includes_value = test == "lessOrEqual" || test == "greaterThan";
  if (!includes_value && test != "lessThan" && test != "greaterOrEqual")
    element.refuse_value("operator");
  const bool is_negated = test.starts_with("greater");
  if (term.type == Type::Text) {
    const auto place = std::ranges::find(*term.choices, value);
    if (!term.is_ordinal || place == term.choices->end())
      element.refuse("ordering texts whose order the file does not give");
    scope.graph.spend(std::ssize(*term.choices));
    return among(term, {term.choices->begin(), place + (includes_value ? 1 : 0)}, is_negated);
  }
  element.check(!std::isnan(value), "its value is no number");
  return {.kind = Kind::AtMost,
          .is_negated = is_negated,
          .subject = term.scalar,
          .threshold = includes_value ? value : just_below(value)};
}

Predicate read_set(Xml element, Scope& scope) {
  const Term term = scope.field(element.get("field"), element);
  const std::string_view test = element.get("booleanOperator");
  if (test != "isIn" && test != "isNotIn") element.refuse_value("booleanOperator");
  std::vector<double> members;
  for (const std::string& item : element.required_child("Array").items())
    members.push_back(scope.texts.value_of(term, item, element));
  return among(term, std::move(members), test != "isIn");
}

std::optional<Predicate> read_predicate(Xml element, Scope& scope) {
  const std::string_view name = element.name();
  if (name == "True" || name == "False") return Predicate{.is_negated = name == "False"};
  if (name == "SimplePredicate") return read_comparison(element, scope);
  if (name == "SimpleSetPredicate") return read_set(element, scope);
  if (name != "CompoundPredicate") return std::nullopt;
  const std::string_view join = element.get("booleanOperator");
  Predicate compound{.kind = join == "and"         ? Kind::And
                             : join == "or"        ? Kind::Or
                             : join == "xor"       ? Kind::Xor
                             : join == "surrogate" ? Kind::Surrogate
                                                   : Kind::True};
  if (compound.kind == Kind::True) element.refuse_value("booleanOperator");
  for (const Xml child : element.children()) {
    std::optional<Predicate> part = read_predicate(child, scope);
    child.check(part.has_value(), "it is no predicate");
    compound.parts.push_back(std::move(*part));
  }
  element.check(!compound.parts.empty(), "it is empty");
  return compound;
}

double join_truths(Kind kind, double a, double b) {
  if (kind == Kind::And) return std::min(a, b);
  if (kind == Kind::Or) return std::max(a, b);
  if (kind == Kind::Surrogate) return a == kUnknown ? b : a;
  return a + b - 2 * a * b;
}

Expr (*truths_joiner(Kind kind))(Expr, Expr) {
  if (kind == Kind::And) return minimum;
  if (kind == Kind::Or) return maximum;
  if (kind == Kind::Surrogate)
    return [](Expr a, Expr b) { return select(equal(a, a.like(kUnknown)), b, a); };
  return [](Expr a, Expr b) { return a + b - a * b * 2.0; };
}

}  // namespace

void Predicate::for_each_test(FunctionRef<void(const Predicate&)> visit) const {
  if (kind != Kind::True && parts.empty()) visit(*this);
  for (const Predicate& part : parts) part.for_each_test(visit);
}

double Predicate::truth_at(double x, bool may_be_member) const {
  if (!parts.empty()) {
    double truth = parts.front().truth_at(x, may_be_member);
    for (const Predicate& part : std::span(parts).subspan(1))
      truth = join_truths(kind, truth, part.truth_at(x, may_be_member));
    return truth;
  }
  if (std::isnan(x) && (kind == Kind::AtMost || kind == Kind::Among)) return kUnknown;
  const bool holds = kind == Kind::True || (kind == Kind::Missing && std::isnan(x)) ||
                     (kind == Kind::AtMost && x <= threshold) ||
                     (may_be_member && std::ranges::binary_search(members, x));
  return holds != is_negated ? kTrue : kFalse;
}

Scalar Predicate::truth(ScalarGraph& graph) const {
  const double yes = is_negated ? kFalse : kTrue;
  const double no = kTrue - yes;
  if (kind == Kind::True) return graph.constant(yes);
  if (kind == Kind::Missing) {
    return graph.compute([](Expr x, Expr a, Expr b) { return select(is_nan(x), a, b); }, subject,
                         yes, no);
  }
  if (kind == Kind::AtMost) {
    const auto test = [](Expr x, Expr most, Expr a, Expr b) {
      return select(is_nan(x), x.like(kUnknown), select(x <= most, a, b));
    };
    return graph.compute(test, subject, threshold, yes, no);
  }
  if (kind == Kind::Among) {
    std::map<double, double> table;
    for (const double member : members) table[member] = yes;
    return look_up(graph, subject, table, no, kUnknown);
  }
  Scalars truths;
  for (const Predicate& part : parts) truths.push_back(part.truth(graph));
  return fold(graph, truths, truths_joiner(kind));
}

Predicate read_predicate_of(Xml holder, Scope& scope) {
  for (const Xml child : holder.children()) {
    if (std::optional<Predicate> predicate = read_predicate(child, scope))
      return std::move(*predicate);
  }
  holder.reject("it has no predicate");
}

}  // namespace tael::pmml
