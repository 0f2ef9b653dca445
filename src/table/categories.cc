#include "table/categories.h"

#include <cmath>

#include <fmt/core.h>

namespace tael {
namespace {

// Spreadsheets rewrite True as TRUE.
std::string tidy_name(std::string_view name) {
  std::string tidied = tidy(name);
  if (equal_ignoring_case(tidied, "true")) return "true";
  if (equal_ignoring_case(tidied, "false")) return "false";
  return tidied;
}

template <class Map, class Key>
void add(Map& map, Key key, int32_t index) {
  const auto [entry, is_new] = map.emplace(std::move(key), index);
  if (!is_new) entry->second = Categories::kUnknown;
}

template <class Map, class Key>
int32_t look_up(const Map& map, const Key& key) {
  const auto entry = map.find(key);
  return entry == map.end() ? Categories::kUnknown : entry->second;
}

}  // namespace

std::vector<std::string> other_spellings(std::string_view text) {
  if (text.empty()) return {"nan", "<NA>"};
  if (std::string_view("-0123456789tTfF").find(text[0]) == text.npos) return {};
  std::string whole(text);
  if (equal_ignoring_case(text, "true")) whole = "1";
  if (equal_ignoring_case(text, "false")) whole = "0";
  if (whole.ends_with(".0")) whole.resize(whole.size() - 2);
  const std::string_view digits = std::string_view(whole).substr(whole.starts_with('-') ? 1 : 0);
  // With a leading zero it is a code, which no program writes in another way.
  if (digits.empty() || digits.find_first_not_of("0123456789") != digits.npos ||
      (digits.size() > 1 && digits[0] == '0'))
    return {};
  std::vector<std::string> spellings{whole, whole + ".0"};
  if (whole == "1") spellings.insert(spellings.end(), {"True", "true", "TRUE"});
  if (whole == "0") spellings.insert(spellings.end(), {"False", "false", "FALSE"});
  std::erase(spellings, text);
  return spellings;
}

Categories::Categories(const Column& column)
    : names_(column.categories), are_numbers_(column.numeric_categories), rule_(column.unknown) {
  for (int32_t index = 0; index < std::ssize(names_); ++index) {
    const std::string& name = names_[index];
    by_name_.emplace(name, index);
    if (!are_numbers_) {
      add(by_tidy_name_, tidy_name(name), index);
      add(by_key_, name_key(name), index);
    } else if (const std::optional<double> number = parse_number(name, DecimalMark::PointOnly)) {
      add(by_number_, *number, index);
    }
  }
}

int32_t Categories::find(std::string_view text, NumberStyle style) const {
  if (text.data() == nullptr) return kMissing;
  // Under a decimal comma, 1.000 is not the name "1.000".
  if (!are_numbers_ || style.mark != DecimalMark::Comma || text.find('.') == text.npos) {
    if (const int32_t index = look_up(by_name_, text); index >= 0) return index;
  }
  if (are_numbers_) {
    if (means_missing(text)) return kMissing;
    const std::optional<long double> exact = parse_exact_number(text, style);
    // Integers that float64 would confuse were found by their digits above.
    return exact && std::abs(*exact) < 0x1p53 ? look_up(by_number_, static_cast<double>(*exact))
                                              : kUnknown;
  }
  if (text.empty()) return kMissing;
  if (const int32_t index = look_up(by_tidy_name_, tidy_name(text)); index >= 0) return index;
  for (const std::string& spelling : other_spellings(text)) {
    if (const int32_t index = look_up(by_name_, spelling); index >= 0) return index;
  }
  // Beside a category "None", "none" is a slip rather than a missing value.
  const auto is_slip = [&] {
    const std::string key = name_key(text);
    return !key.empty() && by_key_.contains(key);
  };
  return means_missing(text) && !is_slip() ? kMissing : kUnknown;
}

// A model that was trained on the empty text has the first of these names for a missing value.
int32_t Categories::find_missing() const {
  for (const std::string_view name : {"(missing)", "", "nan", "<NA>"}) {
    if (const int32_t index = look_up(by_name_, name); index >= 0) return index;
  }
  return kUnknown;
}

std::string Categories::advice_on(std::string_view text) const {
  const int32_t near = look_up(by_key_, name_key(text));
  if (near >= 0) return fmt::format("did you mean {}?", in_quotes(names_[near]));
  std::vector<std::string> known = names_;
  std::erase(known, "");  // It stands for a missing value.
  return fmt::format("it knows {}", list_in_quotes(known));
}

}  // namespace tael
