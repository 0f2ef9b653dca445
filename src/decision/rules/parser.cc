#include "decision/rules/parser.h"

#include <algorithm>

#include "base/strings.h"
#include "decision/rules/checker.h"

namespace tael::decision {
namespace {

// Recursive descent, with a function for each of CEL's levels of precedence, loosest first.
class ExpressionParser {
 public:
  ExpressionParser(const ExpressionSource& source, const Scope& scope)
      : source_(source), checker_(source, scope), tokens_(split_tokens(source)) {}

  Term whole(std::optional<Type> wanted) {
    Term term = choice();
    if (peek().kind != Token::Kind::End) refuse_token("an operator");
    if (wanted) checker_.expect(term, *wanted, "the result");
    return term;
  }

 private:
  using Level = Term (ExpressionParser::*)();

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() { return tokens_[next_++]; }
  bool take_if(std::string_view symbol) { return peek().is(symbol) && (++next_, true); }
  bool at_any(std::initializer_list<std::string_view> symbols) const {
    return std::ranges::any_of(symbols, [&](std::string_view symbol) { return peek().is(symbol); });
  }
  void expect(std::string_view symbol) {
    if (!take_if(symbol)) refuse_token(in_quotes(symbol));
  }

  [[noreturn]] void refuse_token(std::string_view expected) const {
    if (at_any({"and", "or", "not", "AND", "OR", "NOT"}))
      source_.refuse(peek().offset, "write '&&' for and, '||' for or, and '!' for not");
    const bool ended = peek().kind == Token::Kind::End;
    source_.refuse(peek().offset, fmt::format("expected {}, not {}", expected,
                                              ended ? "the end" : in_quotes(peek().text)));
  }

  Term nested(Level level) {
    if (++depth_ > kMostExpressionDepth) source_.refuse(peek().offset, "this is nested too deeply");
    Term term = (this->*level)();
    --depth_;
    return term;
  }
  Term inner() { return nested(&ExpressionParser::choice); }

  Term choice() {
    Term condition = any();
    const size_t offset = peek().offset;
    if (!take_if("?")) return condition;
    Term if_true = any();
    expect(":");
    return checker_.combine(offset, Term::Kind::Choice,
                            term_list(std::move(condition), std::move(if_true), inner()));
  }

  Term any() { return joined("||", Term::Kind::Any, &ExpressionParser::all); }
  Term all() { return joined("&&", Term::Kind::All, &ExpressionParser::relation); }

  Term joined(std::string_view symbol, Term::Kind kind, Level operand) {
    std::vector<Term> terms = term_list((this->*operand)());
    const size_t offset = peek().offset;
    while (take_if(symbol)) terms.push_back((this->*operand)());
    return terms.size() == 1 ? std::move(terms[0])
                             : checker_.combine(offset, kind, std::move(terms));
  }

  Term relation() {
    Term left = sum();
    while (at_any({"==", "!=", "<", "<=", ">", ">=", "in"})) {
      left = take_if("in") ? membership(std::move(left))
                           : binary(std::move(left), &ExpressionParser::sum);
    }
    return left;
  }

  Term membership(Term value) {
    const size_t offset = peek().offset;
    if (peek().is_name()) {
      const size_t start = next_;
      const std::string name = dotted_name();
      if (!checker_.knows_variable(name)) return checker_.in_list(offset, std::move(value), name);
      next_ = start;
    } else if (!at_any({"[", "("})) {
      refuse_token("a list, as [1, 2] or lists.NAME");
    }
    return checker_.in_items(offset, std::move(value), sum());
  }

  Term sum() {
    Term left = product();
    while (at_any({"+", "-"})) left = binary(std::move(left), &ExpressionParser::product);
    return left;
  }

  Term product() {
    Term left = unary();
    while (at_any({"*", "/", "%"})) left = binary(std::move(left), &ExpressionParser::unary);
    return left;
  }

  Term binary(Term left, Level right) {
    const Token& symbol = take();
    return checker_.call(symbol.offset, symbol.text, term_list(std::move(left), (this->*right)()));
  }

  Term unary() {
    if (!at_any({"!", "-"})) return member();
    const Token& symbol = take();
    return checker_.call(symbol.offset, symbol.text, term_list(nested(&ExpressionParser::unary)));
  }

  Term member() {
    Term term = primary();
    while (at_any({".", "["})) {
      const Token& symbol = take();
      if (symbol.is(".")) {
        term = after_dot(std::move(term));
        continue;
      }
      term = checker_.call(symbol.offset, "[]", term_list(std::move(term), inner()));
      expect("]");
    }
    return term;
  }

  Term after_dot(Term receiver) {
    if (!peek().is_name()) refuse_token("a name");
    const bool is_macro = at_any({"exists", "exists_one", "all", "filter", "map"});
    const Token& name = take();
    if (!take_if("(")) return checker_.member(name.offset, std::move(receiver), name.text);
    if (!is_macro)
      return checker_.call(name.offset, "." + name.text,
                           until(")", term_list(std::move(receiver))));
    if (peek().kind != Token::Kind::Name || !peek(1).is(",") || at_any({"true", "false", "in"})) {
      source_.refuse(peek().offset,
                     fmt::format("name the item first, as in list.{}(x, x.amount > 0)", name.text));
    }
    checker_.begin_loop(take(), receiver);
    expect(",");
    return checker_.end_loop(name.offset, name.text, std::move(receiver), until(")", {}));
  }

  Term primary() {
    if (take_if("(")) {
      Term term = inner();
      expect(")");
      return term;
    }
    if (peek().is("[")) {
      const size_t offset = take().offset;
      return checker_.list(offset, until("]", {}));
    }
    if (peek().kind == Token::Kind::Symbol || peek().kind == Token::Kind::End ||
        at_any({"not", "NOT", "in"})) {
      refuse_token("a value");
    }
    if (!peek().is_name() || at_any({"true", "false"})) return Checker::literal(take());

    const size_t offset = peek().offset;
    const std::string name = dotted_name();
    if (take_if("(")) return checker_.call(offset, name, until(")", {}));
    if (!name.starts_with("tables.")) return checker_.variable(offset, name);
    std::vector<Term> keys;
    while (take_if("[")) {
      keys.push_back(inner());
      expect("]");
    }
    return checker_.look_up(offset, name, std::move(keys));
  }

  // Stops before a method.
  std::string dotted_name() {
    std::string name = take().text;
    while (peek().is(".") && peek(1).is_name() && (name == "math" || !peek(2).is("("))) {
      name += take().text;
      name += take().text;
    }
    return name;
  }

  // Appends expressions with commas between them, and takes the closing symbol.
  std::vector<Term> until(std::string_view closing, std::vector<Term> terms) {
    while (!take_if(closing)) {
      terms.push_back(inner());
      if (!take_if(",") && !peek().is(closing)) refuse_token("',' or " + in_quotes(closing));
    }
    return terms;
  }

  const ExpressionSource& source_;
  Checker checker_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
  int32_t depth_ = 0;
};

}  // namespace

Term parse_expression(const ExpressionSource& source, const Scope& scope,
                      std::optional<Type> wanted) {
  return ExpressionParser(source, scope).whole(wanted);
}

}  // namespace tael::decision
