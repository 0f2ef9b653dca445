#include "table/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <tuple>
#include <utility>

#include "base/strings.h"
#include "table/plain_number.h"

namespace tael {
namespace {

constexpr std::string_view kDigits = "0123456789";

// pandas' list, with the spellings of SAS, MySQL and the UCI data sets.
constexpr std::array<std::string_view, 14> kMissingWords = {
    "", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "#n/a", "#na", "<na>", "\\n", ".", "?"};

// Each sign, and its full-width form if it has one.
constexpr std::array<std::pair<std::string_view, Currencies>, 10> kCurrencySigns = {
    {{"$", 1},
     {"\uFF04", 1},
     {"€", 2},
     {"£", 4},
     {"\uFFE1", 4},
     {"¥", 8},
     {"\uFFE5", 8},
     {"₹", 16},
     {"₩", 32},
     {"\uFFE6", 32}}};

// A number being rewritten in ASCII, as a program would write it.
class Spelling {
 public:
  // Takes one character, in ASCII, from the start of `text`. Every currency's sign gives '$'.
  static char take(std::string_view& text) {
    constexpr std::array<std::pair<std::string_view, char>, 5> kLookAlikes = {
        {{"\u2212", '-'}, {"\u00A0", ' '}, {"\u202F", ' '}, {"\u2009", ' '}, {"\u2019", '\''}}};
    size_t length = 1;
    char plain = text[0];
    if (text.size() >= 3 && text.starts_with("\xEF\xBC")) {  // The full-width forms.
      length = 3;
      plain = static_cast<char>(static_cast<unsigned char>(text[2]) - 0x60);
    } else if ((plain & 0x80) != 0) {
      for (const auto& [sign, currency] : kCurrencySigns) {
        if (text.starts_with(sign)) std::tie(length, plain) = std::pair(sign.size(), '$');
      }
      for (const auto& [form, ascii] : kLookAlikes) {
        if (text.starts_with(form)) std::tie(length, plain) = std::pair(form.size(), ascii);
      }
    }
    text.remove_prefix(length);
    return plain;
  }

  // False if it cannot be a number. What passes may still not be one.
  bool read(std::string_view text, NumberStyle style) {
    if (text.size() >= typed_.size()) return false;
    size_t length = 0;
    for (std::string_view rest = text; !rest.empty();) typed_[length++] = take(rest);
    const char unit = remove_unit(length);
    if (unit == '%' && style.percent == Percent::Unknown) return false;
    if (unit == '$' && (currencies_in(text) & ~style.currencies) != 0) return false;
    const std::string_view digits(typed_.data(), length);
    if (unit == '$' && style.mark == DecimalMark::PointOnly) {
      // No table has settled the mark. An amount of 9.800 is then in doubt, and so is one of 9,800
      // in euros, which are commonly written both ways.
      if (digits.find('.') != digits.npos && Spelling().read_digits(digits, DecimalMark::Comma))
        return false;
      if (text.find("€") == text.npos) style.mark = DecimalMark::Point;
    }
    if (!read_digits(digits, style.mark)) return false;
    // By an exponent, 33.3% is the float nearest to 0.333, which a division would miss.
    if (unit == '%' && style.percent == Percent::Fraction) append("e-2");
    return true;
  }

  std::string_view text() const { return {plain_.data(), length_}; }

 private:
  // Removes a '$' from either end of the digits or a '%' from after them, with any space between,
  // and returns it. A sign or a bracket may stand further out.
  char remove_unit(size_t& length) {
    const std::string_view typed(typed_.data(), length);
    const size_t at = typed.find_first_of("$%");
    if (at == typed.npos) return 0;
    const char unit = typed[at];
    size_t from = at;
    size_t to = at + 1;
    if (unit == '$' && typed.find_first_not_of("(-+") == at)
      to = std::min(typed.find_first_not_of(' ', to), length);
    else if (at > 0 && typed.find_first_not_of(")-", to) == typed.npos)
      from = typed.find_last_not_of(' ', at - 1) + 1;
    else
      return 0;
    length = std::copy(typed.begin() + to, typed.end(), typed_.begin() + from) - typed_.begin();
    return unit;
  }

  bool read_digits(std::string_view rest, DecimalMark mark) {
    if (take_sign(rest)) append("-");
    if (rest.starts_with('-')) return false;

    const char decimal = mark == DecimalMark::Comma ? ',' : '.';
    const size_t whole_length = std::min(rest.find(decimal), rest.size());
    const size_t separator = rest.find_first_of(mark == DecimalMark::Comma   ? " '."
                                                : mark == DecimalMark::Point ? " ',"
                                                                             : "");
    if (separator == rest.npos) {
      append(rest.substr(0, whole_length));
    } else if (separator > whole_length || rest.find_first_of("eE") != rest.npos ||
               !append_groups(rest.substr(0, whole_length), rest[separator])) {
      return false;
    }
    if (whole_length < rest.size()) {
      append(".");
      append(rest.substr(whole_length + 1));
    }
    return true;
  }

  static bool take_sign(std::string_view& text) {
    if (text.starts_with('(') && text.ends_with(')')) {
      text = text.substr(1, text.size() - 2);
      return true;
    }
    if (text.starts_with('-') || text.starts_with('+'))
      return std::exchange(text, text.substr(1))[0] == '-';
    if (!text.ends_with('-')) return false;
    text.remove_suffix(1);
    return true;
  }

  // 1,234,567 or, as in India, 12,34,567.
  bool append_groups(std::string_view whole, char separator) {
    const size_t first = whole.find(separator);
    const size_t last = whole.rfind(separator);
    if (first < 1 || first > 3 || whole[0] == '0' || whole.size() - last != 4) return false;
    const size_t step = whole.find(separator, first + 1) == first + 3 && separator == ',' ? 3 : 4;
    if ((last - first) % step != 0 || first >= step) return false;
    for (size_t i = 0; i < whole.size(); ++i) {
      const bool is_break = i >= first && i <= last && (i - first) % step == 0;
      if (is_break ? whole[i] != separator : kDigits.find(whole[i]) == kDigits.npos) return false;
      if (!is_break) append(whole.substr(i, 1));
    }
    return true;
  }

  void append(std::string_view part) { length_ += part.copy(&plain_[length_], part.size()); }

  // Rewriting lengthens a number only by the exponent of a percentage.
  std::array<char, 400> typed_;
  std::array<char, 404> plain_;
  size_t length_ = 0;
};

template <class Integer>
std::optional<long double> parse_integer(std::string_view text) {
  Integer integer = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), integer);
  std::string_view rest = text.substr(stop - text.data());
  if (rest.starts_with('.'))
    rest.remove_prefix(std::min(rest.find_first_not_of('0', 1), rest.size()));
  if (error != std::errc() || !rest.empty()) return std::nullopt;
  return integer;
}

}  // namespace

Currencies currencies_in(std::string_view text) {
  Currencies found = 0;
  for (const auto& [sign, currency] : kCurrencySigns) {
    if (text.find(sign) != text.npos) found |= currency;
  }
  return found;
}

NumberStyle NumberStyle::lenient(DecimalMark mark) {
  NumberStyle style(mark);
  style.percent = Percent::Fraction;
  style.currencies = 0xFF;
  return style;
}

std::optional<bool> parse_truth(std::string_view text) {
  const auto is_spelled = [&](std::string_view word) {
    return equal_ignoring_case(trim(text), word);
  };
  if (is_spelled("true") || is_spelled("yes") || is_spelled("y")) return true;
  if (is_spelled("false") || is_spelled("no") || is_spelled("n")) return false;
  return std::nullopt;
}

bool means_missing(std::string_view text) {
  if (!text.empty() && text[0] >= '0' && text[0] <= '9') return false;
  text = trim(text);
  return std::ranges::any_of(
      kMissingWords, [&](std::string_view word) { return equal_ignoring_case(text, word); });
}

std::optional<double> parse_number(std::string_view text, NumberStyle style) {
  text = trim(text);
  double number = 0;
  if (parse_plain_number(text, style.mark == DecimalMark::Comma ? ',' : '.', number)) return number;
  if (equal_ignoring_case(text, "true")) return 1;
  if (equal_ignoring_case(text, "false")) return 0;
  if (const std::optional<bool> truth = style.yes_no ? parse_truth(text) : std::nullopt)
    return *truth ? 1 : 0;
  Spelling spelling;
  if (spelling.read(text, style) && parse_plain_number(spelling.text(), '.', number)) return number;
  return std::nullopt;
}

std::optional<long double> parse_exact_number(std::string_view text, NumberStyle style) {
  const std::optional<double> number = parse_number(text, style);
  if (!number || !(std::abs(*number) >= 0x1p53)) return number;
  Spelling spelling;
  if (!spelling.read(trim(text), style)) return std::nullopt;
  return *number < 0 ? parse_integer<int64_t>(spelling.text())
                     : parse_integer<uint64_t>(spelling.text());
}

bool is_number(std::string_view text) {
  return !means_missing(text) && (parse_number(text, NumberStyle::lenient(DecimalMark::Point)) ||
                                  parse_number(text, NumberStyle::lenient(DecimalMark::Comma)));
}

}  // namespace tael
