// The functions of strings.

#include <algorithm>
#include <cmath>

#include <fmt/core.h>
#include <utf8proc.h>

#include "base/strings.h"
#include "base/utf8.h"
#include "decision/rules/functions.h"
#include "decision/rules/scratch.h"
#include "table/numbers.h"

namespace tael::decision {
namespace {

// `write` fills a string with about so many bytes.
template <class Write>
Value make_text(size_t bytes, Write write) {
  std::string* text = Scratch::of_thread().add_text(bytes);
  if (text == nullptr) return Value::unavailable();
  write(*text);
  return Value::of_string(*text);
}

Value copy_text(std::string_view given) {
  return make_text(given.size(), [&](std::string& text) { text = given; });
}

Value join_texts(Value list, Value between) {
  const std::string_view separator = between.is_present() ? between.string() : "";
  size_t bytes = 0;
  for (const Value& item : list.parts()) {
    if (!item.is_present()) return item;
    bytes += item.string().size() + separator.size();
  }
  return make_text(bytes, [&](std::string& text) {
    for (const Value& item : list.parts()) {
      if (&item != list.parts().data()) text += separator;
      text += item.string();
    }
  });
}

template <char kFirst, char kLast>
Value swap_ascii_case(Value given, Value /*unused*/) {
  return make_text(given.string().size(), [&](std::string& text) {
    text = given.string();
    for (char& c : text) c ^= c >= kFirst && c <= kLast ? 0x20 : 0;
  });
}

template <utf8proc_int32_t (*kChange)(utf8proc_int32_t)>
Value change_case(Value given, Value /*unused*/) {
  return make_text(given.string().size(), [&](std::string& text) {
    for (const char32_t character : to_utf32(given.string()))
      append_utf8(kChange(static_cast<utf8proc_int32_t>(character)), text);
  });
}

// Unicode's property White_Space, which CEL trims.
bool is_white_space(char32_t c) {
  return (c >= 9 && c <= 13) || (c >= 0x2000 && c <= 0x200A) ||
         std::u32string_view(U" \x85\xA0\x1680\x2028\x2029\x202F\x205F\x3000").find(c) !=
             std::u32string_view::npos;
}

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

Value trim_white_space(Value given, Value /*unused*/) {
  std::string_view text = given.string();
  const auto is_space = [](std::string_view character) {
    return is_white_space(character.size() == 1 ? character[0] : to_utf32(character)[0]);
  };
  while (!text.empty()) {
    const size_t length =
        std::find_if(text.begin() + 1, text.end(), starts_character) - text.begin();
    if (!is_space(text.substr(0, length))) break;
    text.remove_prefix(length);
  }
  while (!text.empty()) {
    const size_t length =
        std::find_if(text.rbegin(), text.rend() - 1, starts_character) - text.rbegin() + 1;
    if (!is_space(text.substr(text.size() - length))) break;
    text.remove_suffix(length);
  }
  return Value::of_string(text);
}

Value number_in_text(Value text, Value /*unused*/) {
  // A table's cell may spell 1 as "true", but here that is no number.
  const std::string_view digits = trim(text.string());
  if (equal_ignoring_case(digits, "true") || equal_ignoring_case(digits, "false")) return {};
  return Value::of_number(parse_number(digits, DecimalMark::PointOnly).value_or(NAN));
}

}  // namespace

void add_text_functions(std::vector<Function>& all) {
  using enum Type;
  const auto size = [](Value text, Value) {
    return Value::of_number(std::ranges::count_if(text.string(), starts_character));
  };
  all.push_back({"size", {String}, Number, size, Function::Whole::Always});
  all.push_back({".size", {String}, Number, size, Function::Whole::Always});
  all.push_back({".startsWith", {String, String}, Bool, [](Value text, Value part) {
                   return Value::of_bool(text.string().starts_with(part.string()));
                 }});
  all.push_back({".endsWith", {String, String}, Bool, [](Value text, Value part) {
                   return Value::of_bool(text.string().ends_with(part.string()));
                 }});
  all.push_back({".contains", {String, String}, Bool, [](Value text, Value part) {
                   return Value::of_bool(text.string().find(part.string()) != std::string::npos);
                 }});
  all.push_back({"double", {String}, Number, number_in_text});
  const auto whole_in_text = [](Value text, Value) {
    const Value number = number_in_text(text, {});
    const bool is_exact = number.is_present() && std::abs(number.number()) < 0x1p53 &&
                          number.number() == std::trunc(number.number());
    return is_exact ? number : Value();
  };
  all.push_back({"int", {String}, Number, whole_in_text, Function::Whole::Always});

  all.push_back({"+", {String, String}, String, [](Value a, Value b) {
                   const Value both[] = {a, b};
                   return join_texts(Value::of_list(both), {});
                 }});
  all.push_back({".join", {List}, String, join_texts});
  all.push_back({".join", {List, String}, String, join_texts});
  all.push_back({".lowerAscii", {String}, String, swap_ascii_case<'A', 'Z'>});
  all.push_back({".upperAscii", {String}, String, swap_ascii_case<'a', 'z'>});
  all.push_back({".lower", {String}, String, change_case<utf8proc_tolower>});
  all.push_back({".upper", {String}, String, change_case<utf8proc_toupper>});
  all.push_back({".trim", {String}, String, trim_white_space});

  all.push_back({"string", {String}, String, [](Value text, Value) { return text; }});
  all.push_back({"string", {Bool}, String, [](Value truth, Value) {
                   return Value::of_string(truth.boolean() ? "true" : "false");
                 }});
  all.push_back({"string", {Number}, String, [](Value number, Value) {
                   return copy_text(fmt::format("{}", number.number()));
                 }});
  all.push_back({"string", {Timestamp}, String, [](Value time, Value) {
                   return copy_text(format_timestamp(time.micros()));
                 }});
}

}  // namespace tael::decision
