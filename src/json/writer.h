#pragma once

#include <charconv>
#include <cmath>
#include <string>
#include <string_view>
#include <type_traits>

namespace tael {

// Appends JSON to a string, and places the commas. As in Triton, a float may be a bare NaN or
// Infinity.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& text) : text_(text) {}

  JsonWriter& begin_object() { return open('{'); }
  JsonWriter& end_object() { return close('}'); }
  JsonWriter& begin_array() { return open('['); }
  JsonWriter& end_array() { return close(']'); }

  JsonWriter& key(std::string_view name) {
    value(name);
    text_ += ':';
    first_ = true;
    return *this;
  }

  // Bytes that are not UTF-8 become U+FFFD.
  JsonWriter& value(std::string_view string);

  // A float gets the shortest digits that read back exactly.
  template <class T>
    requires std::is_arithmetic_v<T>
  JsonWriter& value(T number) {
    if constexpr (std::is_same_v<T, bool>) {
      return raw(number ? "true" : "false");
    } else {
      char digits[32];
      char* end = std::to_chars(digits, digits + sizeof digits - 2, number).ptr;
      if constexpr (std::is_floating_point_v<T>) {
        if (std::isnan(number)) return raw("NaN");
        if (std::isinf(number)) return raw(number > 0 ? "Infinity" : "-Infinity");
        if (std::string_view(digits, end).find_first_of(".e") == std::string_view::npos) {
          *end++ = '.';  // Or a client would read an integer, and lose the sign of a zero.
          *end++ = '0';
        }
      }
      return raw({digits, end});
    }
  }

  template <class T>
  JsonWriter& member(std::string_view name, const T& content) {
    return key(name).value(content);
  }

  template <class Range>
  JsonWriter& array(const Range& elements) {
    begin_array();
    for (const auto& element : elements) value(element);
    return end_array();
  }

  // A value that is JSON already.
  JsonWriter& raw(std::string_view json) {
    separate();
    text_ += json;
    return *this;
  }

 private:
  void separate() {
    if (!first_) text_ += ',';
    first_ = false;
  }
  JsonWriter& open(char bracket) {
    separate();
    text_ += bracket;
    first_ = true;
    return *this;
  }
  JsonWriter& close(char bracket) {
    text_ += bracket;
    first_ = false;
    return *this;
  }

  std::string& text_;
  bool first_ = true;
};

}  // namespace tael
