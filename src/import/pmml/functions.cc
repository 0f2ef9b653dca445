// Apply: PMML's built-in functions, and those that a file defines.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "import/document/scalars.h"
#include "import/pmml/arithmetic.h"
#include "import/pmml/expressions.h"

namespace tael::pmml {
namespace {

using Unary = Expr (*)(Expr);
using Binary = Expr (*)(Expr, Expr);

Expr sine(Expr x) { return Expr::apply(ScalarOp::Sin, x); }
Expr cosine(Expr x) { return Expr::apply(ScalarOp::Cos, x); }
Expr arcsine(Expr x) { return arctangent(x / sqrt((x + 1.0) * (x.like(1) - x))); }
Expr normal_density(Expr x) { return exp(x * x * -0.5) / std::sqrt(2 * std::numbers::pi); }
Expr truth_of_both(Expr a, Expr b, Expr test) { return unless_missing(a, unless_missing(b, test)); }

constexpr std::pair<std::string_view, Unary> kUnary[] = {
    {"abs", abs},
    {"acos", [](Expr x) { return x.like(std::numbers::pi / 2) - arcsine(x); }},
    {"asin", arcsine},
    {"atan", arctangent},
    {"ceil", round_up},
    {"cos", cosine},
    {"cosh", [](Expr x) { return (exp(x) + exp(-x)) / 2.0; }},
    {"erf", erf},
    {"exp", exp},
    {"expm1", expm1},
    {"floor", round_down},
    {"ln", log},
    {"ln1p", log1p},
    {"log10", [](Expr x) { return log(x) / std::numbers::ln10; }},
    {"rint", [](Expr x) { return Expr::apply(ScalarOp::Round, x); }},
    {"round", round_half_up},
    {"sin", sine},
    {"sinh", [](Expr x) { return (expm1(x) - expm1(-x)) / 2.0; }},
    {"sqrt", sqrt},
    {"stdNormalCDF", normal_distribution},
    {"stdNormalPDF", normal_density},
    {"tan", [](Expr x) { return sine(x) / cosine(x); }},
    {"tanh", tanh},
};

constexpr std::pair<std::string_view, Binary> kBinary[] = {
    {"+", [](Expr a, Expr b) { return a + b; }},
    {"-", [](Expr a, Expr b) { return a - b; }},
    {"*", [](Expr a, Expr b) { return a * b; }},
    {"/", [](Expr a, Expr b) { return a / b; }},
    {"hypot", [](Expr a, Expr b) { return sqrt(a * a + b * b); }},
    {"modulo", [](Expr a, Expr b) { return Expr::apply(ScalarOp::FloorMod, a, b); }},
    {"pow", [](Expr a, Expr b) { return truth_of_both(a, b, power(a, b)); }},
    {"threshold", [](Expr a, Expr b) { return truth_of_both(a, b, a > b); }},
};

constexpr std::pair<std::string_view, Binary> kComparisons[] = {
    {"equal", [](Expr a, Expr b) { return truth_of_both(a, b, equal(a, b)); }},
    {"notEqual", [](Expr a, Expr b) { return truth_of_both(a, b, !equal(a, b)); }},
    {"lessThan", [](Expr a, Expr b) { return truth_of_both(a, b, a < b); }},
    {"lessOrEqual", [](Expr a, Expr b) { return truth_of_both(a, b, a <= b); }},
    {"greaterThan", [](Expr a, Expr b) { return truth_of_both(a, b, a > b); }},
    {"greaterOrEqual", [](Expr a, Expr b) { return truth_of_both(a, b, a >= b); }},
};

// These pass over a missing argument.
template <Binary combine>
Expr of_present(Expr a, Expr b) {
  return select(is_nan(a), b, select(is_nan(b), a, combine(a, b)));
}
Expr plus(Expr a, Expr b) { return a + b; }
Expr times(Expr a, Expr b) { return a * b; }

constexpr std::pair<std::string_view, Binary> kAggregates[] = {
    {"min", of_present<minimum>}, {"max", of_present<maximum>},   {"sum", of_present<plus>},
    {"avg", of_present<plus>},    {"product", of_present<times>},
};

// A false argument settles "and", and a true one "or", even beside a missing one.
constexpr std::pair<std::string_view, Binary> kConnectives[] = {
    {"and", [](Expr a, Expr b) { return select((a < 0.5) | (b < 0.5), a.like(0), a * b); }},
    {"or", [](Expr a, Expr b) { return select((a > 0.5) | (b > 0.5), a.like(1), a + b); }},
};

template <class Function, size_t count>
Function find_function(const std::pair<std::string_view, Function> (&table)[count],
                       std::string_view name) {
  const auto found = std::ranges::find(table, name, &std::pair<std::string_view, Function>::first);
  return found == std::end(table) ? nullptr : found->second;
}

class Call {
 public:
  Call(Xml apply, Scope& scope)
      : apply_(apply),
        name_(apply.get("function")),
        scope_(scope),
        graph_(scope.graph),
        texts_(scope.texts) {
    for (const Xml argument : apply.children()) args_.push_back(evaluate(argument, scope));
  }

  Term result() {
    Term term = call();
    if (const std::optional<std::string_view> text = apply_.find("mapMissingTo")) {
      // "if" reads only the branch that it takes.
      Scalars read = name_ == "if" ? Scalars{args_[0].scalar, term.scalar} : scalars();
      const Scalar is_whole = graph_.compute([](Expr a, Expr b) { return equal(a, b); },
                                             count_present(graph_, read), std::size(read) * 1.0);
      const Term other = texts_.constant(*text, term.type, apply_);
      term = texts_.merged(either(graph_, is_whole, term.scalar, other.scalar), term, other);
    }
    return with_default(term, apply_, "defaultValue", scope_);
  }

 private:
  void expect(size_t least, size_t most) const {
    apply_.check(args_.size() >= least && args_.size() <= most, "{} cannot take {}", excerpt(name_),
                 counted(std::ssize(args_), "argument"));
  }

  Scalars scalars() const {
    Scalars all;
    for (const Term& arg : args_) all.push_back(arg.scalar);
    return all;
  }

  Scalars numbers(size_t least, size_t most) {
    expect(least, most);
    Scalars all;
    for (const Term& arg : args_) all.push_back(texts_.number(arg, apply_));
    return all;
  }

  // Arithmetic on floats and integers alone is done in float32.
  Term number(Scalar scalar) {
    const auto has = [&](Type type) { return std::ranges::count(args_, type, &Term::type) > 0; };
    return has(Type::Float) && !has(Type::Double) ? texts_.convert({scalar}, Type::Float, apply_)
                                                  : Term{scalar};
  }

  Term call() {
    const auto defined = scope_.reading.functions.find(name_);
    if (defined != scope_.reading.functions.end()) return call_defined(defined->second);
    if (name_.starts_with("x-")) name_.remove_prefix(2);  // As JPMML wrote it before PMML 4.4.
    if (const Unary unary = find_function(kUnary, name_))
      return number(graph_.compute(unary, numbers(1, 1)[0]));
    if (const Binary binary = find_function(kBinary, name_)) return arithmetic(binary);
    if (const Binary comparison = find_function(kComparisons, name_)) return compare(comparison);
    if (const Binary connective = find_function(kConnectives, name_))
      return {fold(graph_, numbers(1, SIZE_MAX), connective), Type::Boolean};
    if (const Binary aggregate = find_function(kAggregates, name_)) {
      const Scalars all = numbers(1, SIZE_MAX);
      const Scalar total = fold(graph_, all, aggregate);
      if (name_ != "avg") return number(total);
      return number(graph_.compute(find_function(kBinary, "/"), total, count_present(graph_, all)));
    }
    if (name_ == "median") return number(median(graph_, numbers(1, SIZE_MAX)));
    if (name_ == "normalCDF" || name_ == "normalPDF") return normal();
    if (name_ == "not")
      return {graph_.compute([](Expr x) { return x.like(1) - x; }, numbers(1, 1)[0]),
              Type::Boolean};
    if (name_ == "isMissing" || name_ == "isNotMissing") {
      expect(1, 1);
      const auto test = [&](Expr x) { return name_ == "isMissing" ? is_nan(x) : !is_nan(x); };
      return {graph_.compute(test, args_[0].scalar), Type::Boolean};
    }
    if (name_ == "isIn" || name_ == "isNotIn") return membership();
    if (name_ == "if") return branch();
    return call_on_text();
  }

  Term call_defined(Xml function) {
    const std::vector<Xml> parameters = function.children("ParameterField");
    expect(parameters.size(), parameters.size());
    Scope inner(scope_.reading);
    for (size_t i = 0; i < parameters.size(); ++i) {
      const std::optional<Type> type = find_type(parameters[i]);
      inner.define(parameters[i].get("name"),
                   type ? texts_.convert(args_[i], *type, apply_) : args_[i]);
    }
    return evaluate_typed(function, inner);
  }

  Term arithmetic(Binary binary) {
    const Scalars x = numbers(2, 2);
    const Scalar result = graph_.compute(binary, x[0], x[1]);
    // A shift or a scaling makes no missing value, which saves trees a test for one.
    const std::optional<double> by = graph_.constant_value(x[1]);
    if (name_.size() == 1 && graph_.is_present(x[0]) && by && std::isnormal(*by))
      graph_.present(result);
    return number(result);
  }

  Term normal() {
    const Scalars x = numbers(3, 3);
    const auto formula = [&](Expr value, Expr mean, Expr deviation) {
      const Expr z = (value - mean) / deviation;
      return name_ == "normalCDF" ? normal_distribution(z) : normal_density(z) / deviation;
    };
    return number(graph_.compute(formula, x[0], x[1], x[2]));
  }

  Term compare(Binary comparison) {
    expect(2, 2);
    texts_.match_types(args_[0], args_[1], apply_);
    if (args_[0].type == Type::Text) {
      if (name_ != "equal" && name_ != "notEqual") apply_.refuse("ordering texts");
      if (args_[0].source != Term::kNoSource && args_[1].source != Term::kNoSource)
        apply_.refuse("comparing two texts whose values the file does not list");
    }
    return {graph_.compute(comparison, args_[0].scalar, args_[1].scalar), Type::Boolean};
  }

  Term membership() {
    expect(2, SIZE_MAX);
    const double found = name_ == "isIn" ? 1 : 0;
    double if_missing = 1 - found;
    std::map<double, double> members;
    for (Term& member : std::span(args_).subspan(1)) {
      texts_.match_types(member, args_[0], apply_);
      const std::optional<double> value = graph_.constant_value(member.scalar);
      if (!value) apply_.refuse("a list that holds more than constants");
      (std::isnan(*value) ? if_missing : members[*value]) = found;
    }
    return {look_up(graph_, args_[0].scalar, members, 1 - found, if_missing), Type::Boolean};
  }

  Term branch() {
    expect(2, 3);
    if (args_.size() == 2) args_.push_back({graph_.constant(kMissing)});
    const Scalar test = texts_.convert(args_[0], Type::Boolean, apply_).scalar;
    // Neither branch is rounded to the other's type.
    if (args_[1].type == Type::Text || args_[2].type == Type::Text)
      texts_.match_types(args_[1], args_[2], apply_);
    const Scalar taken = either(graph_, test, args_[1].scalar, args_[2].scalar);
    return texts_.merged(missing_with(graph_, taken, test), args_[1], args_[2]);
  }

  int64_t whole_constant(size_t arg, double least) {
    const std::optional<double> value = graph_.constant_value(texts_.number(args_[arg], apply_));
    if (!value || !(*value >= least && *value <= INT32_MAX))
      apply_.refuse(fmt::format("{} with such an argument", excerpt(name_)));
    return static_cast<int64_t>(*value);
  }

  Term edit(size_t arguments, TextEdit::Kind kind) {
    expect(arguments, arguments);
    TextEdit edit{kind};
    if (kind == TextEdit::Kind::Substring)
      edit = {kind, whole_constant(1, 1) - 1, whole_constant(2, 0)};
    return texts_.edited(texts_.convert(args_[0], Type::Text, apply_), edit, apply_);
  }

  // Every combination of the arguments' choices is joined here, and a row picks one.
  Term concatenate() {
    expect(2, SIZE_MAX);
    std::vector<std::string> joined{""};
    Scalars places;
    for (const Term& arg : args_) {
      const Term text = texts_.convert(arg, Type::Text, apply_);
      if (text.type != Type::Text || text.source != Term::kNoSource)
        apply_.refuse("joining numbers, or texts whose values the file does not list,");
      std::vector<std::string> longer;
      std::map<double, double> starts;
      for (const double choice : *text.choices) {
        starts[choice] = static_cast<double>(longer.size());
        for (const std::string& before : joined) {
          longer.push_back(before + texts_.text_of(choice));
          graph_.spend(32 + std::ssize(longer.back()));
        }
      }
      places.push_back(look_up(graph_, text.scalar, starts, kMissing, kMissing));
      joined = std::move(longer);
    }
    return texts_.pick(sum(graph_, places), joined);
  }

  Term call_on_text() {
    using Kind = TextEdit::Kind;
    if (name_ == "uppercase") return edit(1, Kind::Uppercase);
    if (name_ == "lowercase") return edit(1, Kind::Lowercase);
    if (name_ == "trimBlanks") return edit(1, Kind::Trim);
    if (name_ == "substring") return edit(3, Kind::Substring);
    if (name_ == "concat") return concatenate();
    if (name_ == "formatNumber" && args_.size() == 2 && args_[1].type != Type::Text) {
      // In place of a pattern, SAS gives the width of its format BEST.
      return {.scalar = texts_.number(args_[0], apply_),
              .printed_width = static_cast<int32_t>(whole_constant(1, 1))};
    }
    apply_.refuse_value("function");
  }

  Xml apply_;
  std::string_view name_;
  Scope& scope_;
  ScalarGraph& graph_;
  Texts& texts_;
  std::vector<Term> args_;
};

}  // namespace

Term apply_function(Xml apply, Scope& scope) { return Call(apply, scope).result(); }

}  // namespace tael::pmml
