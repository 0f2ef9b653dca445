#include "ir/dim.h"

#include <algorithm>
#include <compare>

#include "base/arithmetic.h"
#include "base/strings.h"

namespace tael {
namespace {

using Factor = Dim::Factor;
using Term = Dim::Term;

// Real shapes stay far below this. A corrupt model could otherwise square a polynomial for ever.
constexpr size_t kMostParts = 256;

std::strong_ordering compare(const Dim& a, const Dim& b);

template <class Item, class Compare>
std::strong_ordering compare_lists(const std::vector<Item>& a, const std::vector<Item>& b,
                                   Compare order) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(), order);
}

std::strong_ordering compare_factors(const Factor& a, const Factor& b) {
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.symbol != b.symbol) return a.symbol <=> b.symbol;
  return compare_lists(a.operands, b.operands, compare);
}

// Descending, which puts the constant term last.
std::strong_ordering compare_products(const Term& a, const Term& b) {
  return compare_lists(b.factors, a.factors, compare_factors);
}

std::strong_ordering compare(const Dim& a, const Dim& b) {
  return compare_lists(a.terms(), b.terms(), [](const Term& x, const Term& y) {
    const auto order = compare_products(x, y);
    return order != 0 ? order : x.coefficient <=> y.coefficient;
  });
}

size_t count_parts(const std::vector<Term>& terms) {
  size_t parts = terms.size();
  for (const Term& term : terms) {
    for (const Factor& factor : term.factors) {
      ++parts;
      for (const Dim& operand : factor.operands) parts += count_parts(operand.terms());
    }
  }
  return parts;
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t evaluate_factor(const Factor& factor, Symbols symbols) {
  if (factor.kind == Dim::Kind::Symbol) return symbols[factor.symbol];
  const int64_t a = factor.operands[0].evaluate(symbols);
  const int64_t b = factor.operands[1].evaluate(symbols);
  if (factor.kind == Dim::Kind::FloorDiv) return floor_quotient(a, b);
  return factor.kind == Dim::Kind::Min ? std::min(a, b) : std::max(a, b);
}

bool factor_never_negative(const Factor& factor) {
  return factor.kind == Dim::Kind::Max ? std::ranges::any_of(factor.operands, &Dim::never_negative)
                                       : std::ranges::all_of(factor.operands, &Dim::never_negative);
}

std::string factor_text(const Factor& factor, std::span<const std::string> names) {
  if (factor.kind == Dim::Kind::Symbol) {
    return factor.symbol < std::ssize(names) ? names[factor.symbol]
                                             : fmt::format("s{}", factor.symbol);
  }
  const char* function = factor.kind == Dim::Kind::FloorDiv ? "floor_div"
                         : factor.kind == Dim::Kind::Min    ? "min"
                                                            : "max";
  return fmt::format("{}({}, {})", function, factor.operands[0].to_string(names),
                     factor.operands[1].to_string(names));
}

}  // namespace

Dim::Dim(int64_t constant) {
  if (constant != 0) terms_.push_back({constant, {}});
}

Dim Dim::symbol(int index) { return from_terms({Term{1, {Factor{Kind::Symbol, index, {}}}}}); }

Dim Dim::opaque(Kind kind, const Dim& a, const Dim& b) {
  const bool swap = kind != Kind::FloorDiv && compare(a, b) < 0;
  return from_terms({Term{1, {Factor{kind, 0, {swap ? b : a, swap ? a : b}}}}});
}

Dim Dim::from_terms(std::vector<Term> terms) {
  for (Term& term : terms) {
    std::ranges::sort(term.factors,
                      [](const Factor& a, const Factor& b) { return compare_factors(a, b) < 0; });
  }
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_products(a, b) < 0; });
  Dim sum;
  for (Term& term : terms) {
    if (!sum.terms_.empty() && compare_products(sum.terms_.back(), term) == 0) {
      sum.terms_.back().coefficient = checked_add(sum.terms_.back().coefficient, term.coefficient);
    } else {
      sum.terms_.push_back(std::move(term));
    }
  }
  std::erase_if(sum.terms_, [](const Term& term) { return term.coefficient == 0; });
  if (count_parts(sum.terms_) > kMostParts)
    fail(ErrorCode::Unsupported, "a shape's formula is too long");
  return sum;
}

Dim operator+(const Dim& a, const Dim& b) {
  std::vector<Term> terms = a.terms_;
  terms.insert(terms.end(), b.terms_.begin(), b.terms_.end());
  return Dim::from_terms(std::move(terms));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * Dim(-1); }

Dim operator*(const Dim& a, const Dim& b) {
  std::vector<Term> terms;
  for (const Term& x : a.terms_) {
    for (const Term& y : b.terms_) {
      Term& term = terms.emplace_back(x);
      term.coefficient = checked_multiply(x.coefficient, y.coefficient);
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  return Dim::from_terms(std::move(terms));
}

Dim floor_div(const Dim& a, const Dim& b) {
  check_model(!b.terms_.empty(), "a shape is divided by zero");
  if (auto exact = a.divided_by(b)) return *exact;
  if (!b.is_constant()) return Dim::opaque(Dim::Kind::FloorDiv, a, b);

  // Whole multiples of the divisor come out of the quotient.
  const int64_t divisor = b.constant();
  std::vector<Term> multiples;
  for (const Term& term : a.terms_) {
    const int64_t quotient = floor_quotient(term.coefficient, divisor);
    if (term.factors.empty() || term.coefficient % divisor == 0)
      multiples.push_back({quotient, term.factors});
  }
  const Dim whole = Dim::from_terms(std::move(multiples));
  const Dim rest = a - whole * b;
  return rest.is_constant() ? whole : whole + Dim::opaque(Dim::Kind::FloorDiv, rest, b);
}

Dim min(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.constant(), b.constant());
  if ((b - a).never_negative()) return a;
  return (a - b).never_negative() ? b : Dim::opaque(Dim::Kind::Min, a, b);
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.constant(), b.constant());
  if ((a - b).never_negative()) return a;
  return (b - a).never_negative() ? b : Dim::opaque(Dim::Kind::Max, a, b);
}

bool operator==(const Dim& a, const Dim& b) { return compare(a, b) == 0; }

std::optional<Dim> Dim::divided_by(const Dim& divisor) const {
  if (divisor.terms_.empty()) return std::nullopt;
  if (*this == divisor) return Dim(1);
  if (divisor.terms_.size() > 1) return std::nullopt;
  const Term& by = divisor.terms_[0];
  std::vector<Term> terms = terms_;
  for (Term& term : terms) {
    const int64_t quotient = floor_quotient(term.coefficient, by.coefficient);
    if (term.coefficient % by.coefficient != 0) return std::nullopt;
    term.coefficient = quotient;
    for (const Factor& factor : by.factors) {
      const auto match = std::ranges::find_if(
          term.factors, [&](const Factor& f) { return compare_factors(f, factor) == 0; });
      if (match == term.factors.end()) return std::nullopt;
      term.factors.erase(match);
    }
  }
  return from_terms(std::move(terms));
}

bool Dim::is_constant() const { return terms_.empty() || terms_[0].factors.empty(); }

int64_t Dim::constant() const {
  if (!is_constant())
    fail(ErrorCode::Unsupported, "this extent must be fixed, but varies from call to call");
  return terms_.empty() ? 0 : terms_[0].coefficient;
}

bool Dim::mentions(int symbol) const {
  for (const Term& term : terms_) {
    for (const Factor& factor : term.factors) {
      if (factor.kind == Kind::Symbol && factor.symbol == symbol) return true;
      for (const Dim& operand : factor.operands) {
        if (operand.mentions(symbol)) return true;
      }
    }
  }
  return false;
}

bool Dim::never_negative() const {
  return std::ranges::all_of(terms_, [](const Term& term) {
    return term.coefficient > 0 && std::ranges::all_of(term.factors, factor_never_negative);
  });
}

int64_t Dim::evaluate(Symbols symbols) const {
  int64_t sum = 0;
  for (const Term& term : terms_) {
    int64_t product = term.coefficient;
    for (const Factor& factor : term.factors)
      product = checked_multiply(product, evaluate_factor(factor, symbols));
    sum = checked_add(sum, product);
  }
  return sum;
}

std::string Dim::to_string(std::span<const std::string> symbol_names) const {
  std::string text;
  for (const Term& term : terms_) {
    const bool negative = term.coefficient < 0;
    const std::string size = std::to_string(term.coefficient).substr(negative ? 1 : 0);
    std::vector<std::string> parts;
    if (size != "1" || term.factors.empty()) parts.push_back(size);
    for (const Factor& factor : term.factors) parts.push_back(factor_text(factor, symbol_names));
    if (!text.empty())
      text += negative ? " - " : " + ";
    else if (negative)
      text += "-";
    text += join(parts, "*");
  }
  return text.empty() ? "0" : text;
}

Dims to_dims(const Shape& shape) { return {shape.begin(), shape.end()}; }

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

Shape evaluate(const Dims& dims, Symbols symbols) {
  Shape shape;
  for (const Dim& dim : dims) shape.push_back(dim.evaluate(symbols));
  return shape;
}

}  // namespace tael
