#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "decision/rules/expression.h"

namespace tael::decision {

// The text of an expression, and where it stands.
struct ExpressionSource {
  std::string_view text;
  const SourcePlace& place;

  // Throws InvalidModel for the character at this byte.
  [[noreturn]] void refuse(size_t offset, std::string_view message) const;
};

struct Token {
  enum class Kind : uint8_t { Name, QuotedName, Integer, Decimal, String, Symbol, End };

  Kind kind = Kind::End;
  size_t offset = 0;
  std::string text;  // Without quotes and escapes.
  double number = 0;

  bool is(std::string_view symbol_or_word) const {
    return (kind == Kind::Symbol || kind == Kind::Name) && text == symbol_or_word;
  }
  bool is_name() const { return kind == Kind::Name || kind == Kind::QuotedName; }
};

// The last token is End.
std::vector<Token> split_tokens(const ExpressionSource& source);

}  // namespace tael::decision
