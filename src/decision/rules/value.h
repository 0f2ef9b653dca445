#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tael::decision {

enum class Type : uint8_t { Bool, Number, String, Timestamp, Duration, List, Object };

inline bool is_nested(Type type) { return type == Type::List || type == Type::Object; }

// "bool", "number", "string", "timestamp", "duration", "list", "object".
std::string_view type_name(Type type);

// An input, a feature or a result. A string, a list or an object is a view of what its maker keeps.
class Value {
 public:
  // Missing: there is known to be no such value.
  Value() = default;

  // There may be a value, but it could not be had. Unlike a missing one, has() cannot tell.
  static Value unavailable() { return {State::Unavailable, Type::Bool}; }

  static Value of_bool(bool truth) { return {State::Present, Type::Bool, truth}; }
  // NaN is missing. The infinities are numbers.
  static Value of_number(double number) {
    Value value{std::isnan(number) ? State::Missing : State::Present, Type::Number};
    value.number_ = number;
    return value;
  }
  static Value of_string(std::string_view text) {
    Value value{State::Present, Type::String};
    value.characters_ = text.data();
    value.size_ = static_cast<uint32_t>(text.size());
    return value;
  }
  // Microseconds since 1970 began in UTC.
  static Value of_timestamp(int64_t micros) { return {State::Present, Type::Timestamp, micros}; }
  static Value of_duration(int64_t micros) { return {State::Present, Type::Duration, micros}; }

  static Value of_list(std::span<const Value> items) { return of_parts(Type::List, items); }
  // Each member is two values: its name, and then itself.
  static Value of_object(std::span<const Value> members) { return of_parts(Type::Object, members); }

  bool is_present() const { return state_ == State::Present; }
  bool is_missing() const { return state_ == State::Missing; }
  bool is_unavailable() const { return state_ == State::Unavailable; }

  // Of a value that is present, and has the type.
  Type type() const { return type_; }
  bool boolean() const { return integer_ != 0; }
  double number() const { return number_; }
  std::string_view string() const { return {characters_, size_}; }
  int64_t micros() const { return integer_; }
  std::span<const Value> parts() const { return {parts_, size_}; }
  const Value& member(size_t index) const { return parts_[2 * index + 1]; }

  // A computed number in a list carries the place, from 1, where the Scratch has its exact value.
  uint32_t exact_place() const { return size_; }
  Value with_exact_place(uint32_t place) const {
    Value value = *this;
    value.size_ = place;
    return value;
  }

  // Values that are not present are equal if they are so in the same way.
  bool operator==(const Value& other) const;

 private:
  enum class State : uint8_t { Missing, Unavailable, Present };

  Value(State state, Type type, int64_t integer = 0)
      : integer_(integer), state_(state), type_(type) {}

  static Value of_parts(Type type, std::span<const Value> parts) {
    Value value{State::Present, type};
    value.parts_ = parts.data();
    value.size_ = static_cast<uint32_t>(parts.size());
    return value;
  }

  union {
    int64_t integer_ = 0;
    double number_;
    const char* characters_;
    const Value* parts_;
  };
  uint32_t size_ = 0;
  State state_ = State::Missing;
  Type type_ = Type::Bool;
};

// The result of reading two values of which one is not present. What could not be had outweighs
// what is missing, so that has() never hides an outage.
inline Value absence_of(const Value& a, const Value& b) {
  return a.is_unavailable() || b.is_unavailable() ? Value::unavailable() : Value();
}

// RFC 3339, as "2026-03-01T09:30:00.25+08:00", in the years 1 to 9999. Digits beyond the
// microsecond are dropped.
std::optional<int64_t> parse_timestamp(std::string_view text);
// RFC 3339 in UTC, with a fraction only if there is one.
std::string format_timestamp(int64_t micros);

// "90s", "1h30m", "-1.5h", "15d", in the units us, ms, s, m, h and d. Gives microseconds.
std::optional<int64_t> parse_duration(std::string_view text);

}  // namespace tael::decision
