#include "import/scorecard/label.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/utf8.h"
#include "import/document/scalars.h"

namespace tael::scorecard {
namespace {

using Kind = LabelPart::Kind;

std::optional<LabelPart> parse_range(std::string_view text) {
  if (text.size() < 2 || (text.front() != '[' && text.front() != '(')) return std::nullopt;
  if (text.back() != ')' && (text.back() != ']' || text.front() == '[')) return std::nullopt;
  const std::vector<std::string_view> ends = split_on(text.substr(1, text.size() - 2), ",");
  if (ends.size() != 2) return std::nullopt;
  const auto low = parse_scalar<double>(trim_space(ends[0]));
  const auto high = parse_scalar<double>(trim_space(ends[1]));
  if (!low || !high) return std::nullopt;
  check_model(text.front() == '[' || text.back() == ']' || std::isinf(*low) || std::isinf(*high),
              "a range must include one of its ends, as [1, 2) and (1, 2] do");
  check_model(
      *low < *high,
      "the range is empty; if rounding made it so, fit optbinning's Scorecard with a larger "
      "show_digits");
  const auto above = [](double x) { return std::isinf(x) ? x : std::nextafter(x, HUGE_VAL); };
  return LabelPart{Kind::Range, std::string(text), text.front() == '(' ? above(*low) : *low,
                   text.back() == ']' ? above(*high) : *high, text.back() == ']'};
}

// Reads what follows a backslash in a Python string.
void take_escape(std::string_view& rest, std::string& text) {
  const char letter = rest.front();
  rest.remove_prefix(1);
  const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (digits == 0) {
    text += letter == 'n' ? '\n' : letter == 't' ? '\t' : letter == 'r' ? '\r' : letter;
    return;
  }
  uint32_t code = 0;
  const char* hex = rest.data();
  check_model(
      rest.size() >= digits && std::from_chars(hex, hex + digits, code, 16).ptr == hex + digits,
      "an escape is cut short");
  append_utf8(code, text);
  rest.remove_prefix(digits);
}

std::string take_quoted(std::string_view& rest) {
  const char quote = rest.front();
  rest.remove_prefix(1);
  std::string text;
  while (true) {
    check_model(rest.size() >= 2, "a quote is not closed");
    const char c = rest.front();
    rest.remove_prefix(1);
    if (c == quote) return text;
    if (c == '\\')
      take_escape(rest, text);
    else
      text += c;
  }
}

// The items of a list as Python, NumPy or pandas print one, from just after its bracket. pandas
// adds lines about the type, and NumPy may wrap an item as np.str_('a').
void parse_list(std::string_view rest, std::vector<LabelPart>& parts) {
  while (true) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" ,)\r\n"), rest.size()));
    check_model(!rest.empty(), "the list is not closed");
    if (rest.front() == ']') return;
    if (rest.front() == '\'' || rest.front() == '"') {
      parts.push_back({Kind::Quoted, take_quoted(rest)});
      continue;
    }
    const std::string_view word = rest.substr(0, rest.find_first_of(" ,()]\r\n"));
    rest.remove_prefix(word.size());
    check_model(
        word != "...",
        "NumPy or pandas left categories out of this list. Write them all: table[\"Bin\"] = [b if "
        "isinstance(b, str) else list(b) for b in table[\"Bin\"]]");
    if (rest.starts_with('('))
      rest.remove_prefix(1);
    else
      parts.push_back({Kind::Listed, std::string(word)});
  }
}

// Where the items begin, if the text is a list, perhaps under a line such as "<StringArray>".
std::optional<size_t> list_start(std::string_view text) {
  const size_t open = text.find('[');
  if (open == std::string_view::npos || text.find(']', open) == std::string_view::npos)
    return std::nullopt;
  const std::string_view before = trim_space(text.substr(0, open));
  return before.empty() || before.ends_with("Array>") ? std::optional(open + 1) : std::nullopt;
}

}  // namespace

std::vector<LabelPart> parse_label(std::string_view label) {
  constexpr std::string_view kJoiner = "%,%";
  std::vector<LabelPart> parts;
  for (size_t start = 0; start <= label.size();) {
    const size_t end = std::min(label.find(kJoiner, start), label.size());
    const std::string_view text = trim_space(label.substr(start, end - start));
    start = end + kJoiner.size();
    check_model(!text.empty(), "the bin is empty");
    if (const std::optional<LabelPart> range = parse_range(text))
      parts.push_back(*range);
    else if (const std::optional<size_t> items = list_start(text))
      parse_list(text.substr(*items), parts);
    else
      parts.push_back({Kind::Bare, std::string(text)});
  }
  return parts;
}

}  // namespace tael::scorecard
