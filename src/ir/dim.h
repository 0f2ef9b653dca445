#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tael/tensor.h"

namespace tael {

// The value of each of a graph's symbols in one call, by index.
using Symbols = std::span<const int64_t>;

// An extent that may depend on symbols, such as `batch * length` or `(length - 2) / 2 + 1`.
// It is kept as a polynomial in one canonical form, so equal polynomials compare equal.
// Arithmetic throws on overflow.
class Dim {
 public:
  // Engine files store these numbers.
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max };

  struct Factor {
    Kind kind = Kind::Symbol;
    int symbol = 0;
    std::vector<Dim> operands;  // Two, for all but Symbol.
  };
  struct Term {
    int64_t coefficient = 0;
    std::vector<Factor> factors;
  };

  Dim(int64_t constant = 0);
  static Dim symbol(int index);

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b);

  // The quotient, where `divisor` is a single term that divides every term of this one.
  std::optional<Dim> divided_by(const Dim& divisor) const;

  bool is_constant() const;
  // Throws Unsupported if the extent depends on a symbol.
  int64_t constant() const;
  bool mentions(int symbol) const;
  // True only where that is certain, given that no symbol is negative.
  bool never_negative() const;

  // Allocates nothing.
  int64_t evaluate(Symbols symbols) const;
  std::string to_string(std::span<const std::string> symbol_names = {}) const;

  const std::vector<Term>& terms() const { return terms_; }

 private:
  static Dim from_terms(std::vector<Term> terms);
  static Dim opaque(Kind kind, const Dim& a, const Dim& b);

  std::vector<Term> terms_;  // Sorted, none with a zero coefficient.
};

using Dims = std::vector<Dim>;

Dims to_dims(const Shape& shape);
Dim product(std::span<const Dim> dims);
Shape evaluate(const Dims& dims, Symbols symbols);

}  // namespace tael
