#include "decision/rules/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace tael::decision {
namespace {

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }
bool is_octal_digit(char c) { return c >= '0' && c <= '7'; }
bool is_name_character(char c) {
  return c == '_' || is_decimal_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

class Lexer {
 public:
  explicit Lexer(const ExpressionSource& source) : source_(source) {}

  Token next() {
    skip_space();
    Token token{.offset = at_};
    if (rest().empty()) return token;
    const bool raw = (peek() == 'r' || peek() == 'R') && (peek(1) == '"' || peek(1) == '\'');
    if (raw || peek() == '"' || peek() == '\'' || peek() == '`') {
      at_ += raw;
      read_quoted(token, raw || peek() == '`');
    } else if (is_decimal_digit(peek()) || (peek() == '.' && is_decimal_digit(peek(1)))) {
      read_number(token);
    } else if (is_name_character(peek())) {
      token.kind = Token::Kind::Name;
      while (is_name_character(peek())) token.text += source_.text[at_++];
    } else {
      read_symbol(token);
    }
    return token;
  }

 private:
  std::string_view rest() const { return source_.text.substr(at_); }
  char peek(size_t ahead = 0) const { return ahead < rest().size() ? rest()[ahead] : '\0'; }

  void skip_space() {
    while (true) {
      at_ += std::min(rest().find_first_not_of(" \t\r\n\f"), rest().size());
      if (!rest().starts_with("//")) return;
      at_ += std::min(rest().find('\n'), rest().size());
    }
  }

  void read_symbol(Token& token) {
    constexpr std::array<std::string_view, 22> kSymbols = {
        "&&", "||", "==", "!=", "<=", ">=", "<", ">", "!", "+", "-",
        "*",  "/",  "%",  "?",  ":",  "(",  ")", "[", "]", ",", "."};
    for (const std::string_view symbol : kSymbols) {
      if (!rest().starts_with(symbol)) continue;
      token.kind = Token::Kind::Symbol;
      token.text = symbol;
      at_ += symbol.size();
      return;
    }
    if (peek() == '=' || peek() == '&' || peek() == '|')
      source_.refuse(at_, fmt::format("write '{0}{0}', not '{0}'", peek()));
    std::string character;
    append_utf8(to_utf32(rest().substr(0, 4)).front(), character);
    source_.refuse(at_, fmt::format("{} has no meaning here; write text in straight quotes, and "
                                    "an unusual name in backticks",
                                    in_quotes(character)));
  }

  void read_number(Token& token) {
    const bool hex = rest().starts_with("0x") || rest().starts_with("0X");
    const std::string_view digits = rest().substr(hex ? 2 : 0);
    uint64_t integer = 0;
    const auto whole = std::from_chars(digits.begin(), digits.end(), integer, hex ? 16 : 10);
    const auto real = hex ? whole : std::from_chars(digits.begin(), digits.end(), token.number);
    token.kind = real.ptr == whole.ptr ? Token::Kind::Integer : Token::Kind::Decimal;
    token.text = rest().substr(0, real.ptr - rest().begin());
    at_ += token.text.size();
    if (is_name_character(peek())) {
      source_.refuse(token.offset,
                     "a letter follows this number; a length of time is written duration('15d')");
    }
    if (real.ec != std::errc()) source_.refuse(token.offset, "this number is out of range");
    if (token.kind == Token::Kind::Decimal) return;
    if (whole.ec != std::errc() || integer > uint64_t{1} << 53) {
      source_.refuse(token.offset,
                     "this has more digits than a number keeps; compare it as a string");
    }
    token.number = static_cast<double>(integer);
  }

  void read_quoted(Token& token, bool raw) {
    // Three quotes open a string that may have quotes and line ends in it.
    const bool is_triple = rest().starts_with("'''") || rest().starts_with(R"(""")");
    const std::string_view quote = rest().substr(0, is_triple ? 3 : 1);
    at_ += quote.size();
    token.kind = quote == "`" ? Token::Kind::QuotedName : Token::Kind::String;
    while (!rest().starts_with(quote)) {
      if (rest().empty() || (peek() == '\n' && !is_triple))
        source_.refuse(token.offset, fmt::format("this {} is not closed on its line", quote));
      if (peek() == '\\' && !raw)
        read_escape(token.text);
      else
        token.text += source_.text[at_++];
    }
    at_ += quote.size();
  }

  void read_escape(std::string& text) {
    constexpr std::string_view kWritten = "\\\"'`?abfnrtv";
    constexpr std::string_view kMeant = "\\\"'`?\a\b\f\n\r\t\v";
    if (const size_t index = kWritten.find(peek(1)); index != std::string_view::npos) {
      text += kMeant[index];
      at_ += 2;
      return;
    }
    if (peek(1) >= '0' && peek(1) <= '3' && is_octal_digit(peek(2)) && is_octal_digit(peek(3))) {
      append_utf8((peek(1) - '0') * 64 + (peek(2) - '0') * 8 + (peek(3) - '0'), text);
      at_ += 4;
      return;
    }
    const size_t count = peek(1) == 'x' || peek(1) == 'X' ? 2
                         : peek(1) == 'u'                 ? 4
                         : peek(1) == 'U'                 ? 8
                                                          : 0;
    if (count == 0 || rest().size() < 2 + count)
      source_.refuse(at_, "this is no escape; write \\\\ for a backslash");
    const std::string_view digits = rest().substr(2, count);
    uint32_t character = 0;
    if (std::from_chars(digits.begin(), digits.end(), character, 16).ptr != digits.end() ||
        character > 0x10FFFF || (character >= 0xD800 && character < 0xE000)) {
      source_.refuse(at_, fmt::format("expected {} hexadecimal digits of a character", count));
    }
    append_utf8(character, text);
    at_ += 2 + count;
  }

  const ExpressionSource& source_;
  size_t at_ = 0;
};

}  // namespace

void ExpressionSource::refuse(size_t offset, std::string_view message) const {
  int32_t line = place.line;
  int32_t column = place.column;
  for (const char32_t character : to_utf32(text.substr(0, offset))) {
    line += character == '\n';
    column = character == '\n' ? place.column : column + 1;
  }
  fail(ErrorCode::InvalidModel, "{}{}{}:{}: {}", place.file, place.file.empty() ? "" : ":", line,
       column, message);
}

std::vector<Token> split_tokens(const ExpressionSource& source) {
  Lexer lexer(source);
  std::vector<Token> tokens;
  do {
    tokens.push_back(lexer.next());
  } while (tokens.back().kind != Token::Kind::End);
  return tokens;
}

}  // namespace tael::decision
