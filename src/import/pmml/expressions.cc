#include "import/pmml/expressions.h"

#include <algorithm>
#include <cmath>

#include "import/document/scalars.h"
#include "import/pmml/arithmetic.h"
#include "import/pmml/treatments.h"

namespace tael::pmml {
namespace {

// Fields and functions lead to other expressions, so these can nest deeper than the XML does.
constexpr int32_t kMostOpenExpressions = 500;

// The constants that an expression chooses among. All have the type that it states or, if it states
// none, are numbers unless one of them is no number.
class Results {
 public:
  Results(Xml expression, std::optional<Type> wanted, std::vector<std::string_view> texts,
          Scope& scope)
      : expression_(expression), texts_(scope.texts) {
    for (const char* attribute : {"defaultValue", "mapMissingTo"}) {
      if (expression.find(attribute)) texts.push_back(expression.get(attribute));
    }
    const bool are_numbers = std::ranges::all_of(texts, [](std::string_view text) {
      return parse_scalar<double>(trim_space(text)).has_value();
    });
    term_.type =
        find_type(expression).value_or(wanted.value_or(are_numbers ? Type::Double : Type::Text));
    std::set<double> choices;
    for (const std::string_view text : texts) {
      if (term_.type == Type::Text) choices.insert(value(text));
    }
    term_.choices = std::make_shared<std::vector<double>>(choices.begin(), choices.end());
  }

  double value(std::string_view text) {
    if (term_.type != Type::Text && trim_space(text).empty()) return kMissing;
    return texts_.value_of(term_, text, expression_);
  }

  double attribute(const char* name) {
    return expression_.find(name) ? value(expression_.get(name)) : kMissing;
  }

  Term term(Scalar scalar) {
    term_.scalar = scalar;
    return term_;
  }

 private:
  Xml expression_;
  Texts& texts_;
  Term term_;
};

Term read_constant(Xml constant, Scope& scope, std::optional<Type> wanted) {
  const std::string_view text = constant.text();
  const std::optional<Type> type = find_type(constant);
  if (constant.find("missing") == "true" || (!type && text.empty()))
    return {scope.graph.constant(kMissing)};
  if (type) return scope.texts.constant(text, *type, constant);
  // SAS writes the parameters of its functions as constants.
  if (text == "FMTWIDTH" && scope.defines(text)) return scope.field(text, constant);
  const bool is_number = parse_scalar<double>(trim_space(text)).has_value();
  const bool is_whole = text.find_first_not_of("-0123456789") == std::string_view::npos;
  const Type likely = !is_number ? Type::Text : is_whole ? Type::Integer : Type::Double;
  return scope.texts.constant(text, wanted == Type::Text ? Type::Text : likely, constant);
}

// Joins the points (from, to) by straight lines, of which the outer two go on for ever.
Scalar interpolate(Xml norm, const char* from, const char* to, Scalar x, ScalarGraph& graph) {
  std::map<double, double> points;
  for (const Xml point : norm.children("LinearNorm")) {
    point.check(std::isfinite(point.number(from)), "it is not finite");
    points[point.number(from)] = point.number(to);
  }
  norm.check(points.size() >= 2, "it needs two different points");
  std::array<std::vector<double>, 4> lines;  // The start and the length of each, along both axes.
  for (auto a = points.begin(), b = std::next(a); b != points.end(); ++a, ++b) {
    const double parts[] = {a->first, b->first - a->first, a->second, b->second - a->second};
    for (size_t i = 0; i < lines.size(); ++i) lines[i].push_back(parts[i]);
  }
  const double low = points.begin()->first;
  const double high = points.rbegin()->first;
  const std::string_view outliers = norm.get("outliers", "asIs");
  if (outliers == "asExtremeValues") {
    x = graph.compute([](Expr v, Expr a, Expr b) { return minimum(maximum(v, a), b); }, x, low,
                      high);
  } else if (outliers == "asMissingValues") {
    x = graph.compute(
        [](Expr v, Expr a, Expr b) { return select((v < a) | (v > b), missing_like(v), v); }, x,
        low, high);
  } else if (outliers != "asIs") {
    norm.refuse_value("outliers");
  }
  const Scalar line =
      points.size() == 2 ? graph.constant(0) : rank_among(graph, x, std::span(lines[0]).subspan(1));
  return graph.compute(
      [](Expr v, Expr x0, Expr dx, Expr y0, Expr dy) { return y0 + (v - x0) / dx * dy; }, x,
      graph.pick(line, lines[0]), graph.pick(line, lines[1]), graph.pick(line, lines[2]),
      graph.pick(line, lines[3]));
}

Term norm_discrete(Xml norm, Scope& scope) {
  const Term x = scope.field(norm.get("field"), norm);
  std::map<double, double> one;
  if (const double value = scope.texts.value_of(x, norm.get("value"), norm); !std::isnan(value))
    one[value] = 1;
  return {look_up(scope.graph, x.scalar, one, 0, norm.number("mapMissingTo", kMissing))};
}

Term discretize(Xml element, Scope& scope, std::optional<Type> wanted) {
  const Term x = scope.field(element.get("field"), element);
  std::vector<std::string_view> names;
  std::vector<Interval> intervals;
  std::set<double> edges;
  for (const Xml bin : element.children("DiscretizeBin")) {
    names.push_back(bin.get("binValue"));
    const Interval& interval = intervals.emplace_back(bin.required_child("Interval"), x.type);
    for (const double edge : {interval.low, interval.high}) {
      if (edge < kInfinity) edges.insert(edge);
    }
  }
  Results results(element, wanted, names, scope);
  std::vector<double> cuts(edges.begin(), edges.end());
  const Scalar rank = rank_among(scope.graph, scope.texts.number(x, element), cuts);
  cuts.push_back(kInfinity);
  scope.graph.spend(std::ssize(cuts) * std::ssize(intervals) / 8);
  std::vector<double> values;
  for (const double top : cuts) {
    const auto bin = std::ranges::find_if(
        intervals, [&](const Interval& its) { return !(top <= its.low) && top <= its.high; });
    values.push_back(bin == intervals.end() ? results.attribute("defaultValue")
                                            : results.value(names[bin - intervals.begin()]));
  }
  return results.term(scope.graph.pick(rank, values, results.attribute("mapMissingTo")));
}

// A row's key has a digit for each of the table's input columns: the place of its value there.
Term map_values(Xml element, Scope& scope, std::optional<Type> wanted) {
  if (element.child("TableLocator")) element.refuse("a table in another file");
  const std::vector<Xml> rows = element.child("InlineTable").children("row");
  const std::vector<Xml> pairs = element.children("FieldColumnPair");
  element.check(!pairs.empty(), "it has no FieldColumnPair");
  scope.graph.spend(8 * std::ssize(rows) * std::ssize(pairs));
  std::vector<double> keys(rows.size());
  Scalars digits;
  double unit = 1;
  for (const Xml pair : pairs) {
    const Term x = scope.field(pair.get("field"), pair);
    std::map<double, double> places;
    for (size_t i = 0; i < rows.size(); ++i) {
      const Xml cell = rows[i].required_child(without_prefix(pair.get("column")));
      const double value = scope.texts.value_of(x, cell.text(), cell);
      keys[i] += pairs.size() == 1 || std::isnan(value)
                     ? value
                     : places.try_emplace(value, unit * places.size()).first->second;
    }
    digits.push_back(pairs.size() == 1
                         ? x.scalar
                         : look_up(scope.graph, x.scalar, places, -kInfinity, kMissing));
    unit *= std::max<size_t>(places.size(), 1);
    element.check(unit < 0x1p52, "its columns have too many combinations");
  }
  std::vector<std::string_view> names;
  for (const Xml row : rows)
    names.push_back(row.required_child(without_prefix(element.get("outputColumn"))).text());
  Results results(element, wanted, names, scope);
  std::map<double, double> table;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!std::isnan(keys[i])) table.try_emplace(keys[i], results.value(names[i]));
  }
  return results.term(look_up(scope.graph, sum(scope.graph, digits), table,
                              results.attribute("defaultValue"),
                              results.attribute("mapMissingTo")));
}

class OpenExpression {
 public:
  OpenExpression(Xml expression, Reading& reading) : count_(reading.open_expressions) {
    expression.check(count_ < kMostOpenExpressions,
                     "expressions, fields and functions are nested more than {} deep",
                     kMostOpenExpressions);
    reading.graph.spend(64);
    ++count_;
  }
  ~OpenExpression() { --count_; }
  OpenExpression(const OpenExpression&) = delete;
  OpenExpression& operator=(const OpenExpression&) = delete;

 private:
  int32_t& count_;
};

}  // namespace

Term with_default(const Term& term, Xml element, const char* attribute, Scope& scope) {
  const std::optional<std::string_view> text = element.find(attribute);
  if (!text) return term;
  const Term other = scope.texts.constant(*text, term.type, element);
  return scope.texts.merged(or_else(scope.graph, term.scalar, other.scalar), term, other);
}

Scalar invert_normalization(Xml norm, Scalar y, ScalarGraph& graph) {
  return interpolate(norm, "norm", "orig", y, graph);
}

Term evaluate(Xml expression, Scope& scope, std::optional<Type> wanted) {
  const OpenExpression open(expression, scope.reading);
  const std::string_view kind = expression.name();
  if (kind == "Constant") return read_constant(expression, scope, wanted);
  if (kind == "Apply") return apply_function(expression, scope);
  if (kind == "NormDiscrete") return norm_discrete(expression, scope);
  if (kind == "Discretize") return discretize(expression, scope, wanted);
  if (kind == "MapValues") return map_values(expression, scope, wanted);
  if (kind != "FieldRef" && kind != "NormContinuous") expression.refuse("this expression");
  Term term = scope.field(expression.get("field"), expression);
  if (kind == "NormContinuous") {
    const Scalar x = scope.texts.number(term, expression);
    term = {interpolate(expression, "orig", "norm", x, scope.graph)};
    if (!expression.find("mapMissingTo")) return term;
    // An outlier that has become missing stays so.
    return {either(scope.graph, scope.graph.compute(is_nan, x),
                   scope.graph.constant(expression.number("mapMissingTo")), term.scalar)};
  }
  return with_default(term, expression, "mapMissingTo", scope);
}

Term evaluate_typed(Xml holder, Scope& scope) {
  std::vector<Xml> parts = holder.children();
  std::erase_if(parts, [](Xml part) {
    const std::string_view name = part.name();
    return name == "Value" || name == "Interval" || name == "ParameterField" || name == "Decisions";
  });
  holder.check(parts.size() == 1, "expected one expression, but found {}", parts.size());
  const std::optional<Type> type = find_type(holder);
  const Term term = evaluate(parts.front(), scope, type);
  return type ? scope.texts.convert(term, *type, holder) : term;
}

}  // namespace tael::pmml
