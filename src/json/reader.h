#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>
#include <simdjson.h>

// Tael reads all JSON here: requests, model files and rows of a table. simdjson finds the structure
// and unescapes the strings. Its own reading of other scalars would refuse NaN, which XGBoost and
// Triton write, and round every number to a double. So those are passed on as they were written,
// and each user keeps them in the form that it needs.

namespace tael {

// Walks an object or an array in the order of its text. Once it has seen a text as large, it
// allocates nothing. The visitor has these members, whose views last until the next read():
//
//   Mark open(bool is_object)          before the contents; a Mark is whatever it likes
//   void close(Mark, size_t count)     after them
//   void key(string_view)              before the value of each member
//   void element(Mark, size_t index)   before each element
//   void string(string_view)
//   void word(string_view)             any other scalar, as it was written, and not yet checked
//   void refuse(string_view reason)    must throw
class JsonReader {
 public:
  static constexpr size_t kNowhere = std::string_view::npos;

  template <class Visitor>
  void read(std::string_view text, int deepest, Visitor& visitor) {
    padded_.resize(std::max(padded_.size(), text.size() + simdjson::SIMDJSON_PADDING));
    // With a bracket left open, simdjson reads on into the padding, where an earlier text may lie.
    std::fill_n(std::ranges::copy(text, padded_.begin()).out, simdjson::SIMDJSON_PADDING, ' ');
    place_ = nullptr;
    deepest_ = deepest;

    simdjson::ondemand::document document;
    check(parser_.iterate(padded_.data(), text.size(), padded_.size()).get(document), visitor);
    simdjson::ondemand::value root;
    check(document.get_value().get(root), visitor);
    // This version of simdjson checks for the root's closing bracket only when asked by kind.
    const char first = text[text.find_first_not_of(kSpaces)];
    if (text[text.find_last_not_of(kSpaces)] != (first == '{' ? '}' : ']'))
      check(simdjson::INCOMPLETE_ARRAY_OR_OBJECT, visitor);

    walk(root, 1, visitor);
    if (document.current_location().get(place_) == simdjson::SUCCESS)
      visitor.refuse("something follows its end");
  }

  // Where in the text the latest value or key begins, or kNowhere before the first.
  size_t offset() const { return place_ == nullptr ? kNowhere : place_ - padded_.data(); }
  // The length of the longest text so far, roughly.
  size_t capacity() const { return padded_.size(); }

 private:
  static constexpr std::string_view kSpaces = " \t\r\n";

  template <class Visitor>
  static void check(simdjson::error_code error, Visitor& visitor) {
    if (error != simdjson::SUCCESS) [[unlikely]]
      visitor.refuse(describe(error));
  }

  static std::string_view describe(simdjson::error_code error) {
    switch (error) {
      case simdjson::UTF8_ERROR: return "it is not UTF-8, so it is damaged or was re-encoded";
      case simdjson::UNCLOSED_STRING:
      case simdjson::INCOMPLETE_ARRAY_OR_OBJECT: return "it is cut short, or something follows it";
      case simdjson::SCALAR_DOCUMENT_AS_VALUE: return "expected an object";
      case simdjson::TAPE_ERROR:
      case simdjson::INCORRECT_TYPE:
        return "a comma, colon, quote or bracket is missing or out of place";
      default: return simdjson::error_message(error);
    }
  }

  template <class Visitor>
  void walk(simdjson::ondemand::value value, int depth, Visitor& visitor) {
    std::string_view token = value.raw_json_token();
    place_ = token.data();
    const char first = token.empty() ? ' ' : token.front();
    if (first == '{' || first == '[') {
      if (depth > deepest_) visitor.refuse(fmt::format("it is nested more than {} deep", deepest_));
      const auto mark = visitor.open(first == '{');
      visitor.close(mark, first == '{' ? walk_members(value, depth, visitor)
                                       : walk_elements(value, depth, mark, visitor));
    } else if (first == '"') {
      check(value.get_string().get(token), visitor);
      visitor.string(token);
    } else {
      while (!token.empty() && static_cast<unsigned char>(token.back()) <= ' ')
        token.remove_suffix(1);
      if (token.empty() || first == ',' || first == ':' || first == ']' || first == '}')
        visitor.refuse("expected a value");
      visitor.word(token);
    }
  }

  template <class Mark, class Visitor>
  size_t walk_elements(simdjson::ondemand::value value, int depth, Mark mark, Visitor& visitor) {
    simdjson::ondemand::array array;
    check(value.get_array().get(array), visitor);
    size_t count = 0;
    for (auto element : array) {
      check(element.error(), visitor);
      visitor.element(mark, count++);
      walk(element.value_unsafe(), depth + 1, visitor);
    }
    return count;
  }

  template <class Visitor>
  size_t walk_members(simdjson::ondemand::value value, int depth, Visitor& visitor) {
    simdjson::ondemand::object object;
    check(value.get_object().get(object), visitor);
    size_t count = 0;
    for (auto member : object) {
      check(member.error(), visitor);
      place_ = member.value_unsafe().key().raw() - 1;
      std::string_view key;
      check(member.unescaped_key().get(key), visitor);
      visitor.key(key);
      walk(member.value_unsafe().value(), depth + 1, visitor);
      ++count;
    }
    return count;
  }

  simdjson::ondemand::parser parser_;
  std::vector<char> padded_;
  const char* place_ = nullptr;
  int deepest_ = 0;
};

}  // namespace tael
