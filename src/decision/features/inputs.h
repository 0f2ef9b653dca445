#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "decision/rules/value.h"
#include "json/document.h"

namespace tael::decision {

// One value as a caller gave it, before it is checked against what the decision declares. It is a
// view of the Inputs, or of the JSON, that it came from.
struct GivenValue {
  using Kind = JsonValue::Kind;

  Kind kind = Kind::Null;
  double number = 0;
  std::string_view text;  // Of a string; "true" or "false"; or an array's or object's packed parts.
  int64_t size = 0;       // Of an array or an object.

  // It has none of an array's or an object's parts.
  static GivenValue of(const JsonValue& json);

  bool is(Kind other) const { return kind == other; }
  void for_each_element(FunctionRef<void(const GivenValue&)> visit) const;
  void for_each_member(FunctionRef<void(std::string_view name, const GivenValue&)> visit) const;
};

// The named inputs of a request or an event, however they arrived: as JSON, as a row of a table or
// from a program. They are packed in one string, in the form that a request's digest is taken of,
// so a long history takes little memory and the digest needs only a sort.
class Inputs {
 public:
  static Inputs of(const JsonValue& object);

  // A value that is not present is null. Times, durations and infinities are kept as the strings
  // that spell them in JSON, so that the digest does not depend on how a request came.
  void add(std::string_view name, const Value& value);
  // An array, in which NaN is null.
  void add(std::string_view name, std::span<const double> numbers);
  void add(std::string_view name, const JsonValue& json);

  // For a caller with arrays of its own: a name, and then its value. That is one push() or
  // push_object(), or a push_array() and then so many values.
  void push_name(std::string_view name);
  void push(const GivenValue& scalar);
  void push_array(int64_t size);
  void push_object(const Inputs& members) { members.append_canonical(packed_); }
  void push_value(const Value& value);

  // In the order in which they were added.
  void for_each(FunctionRef<void(std::string_view name, const GivenValue&)> visit) const;
  // One that is null counts as absent. A member of an object is named as "applicant.age".
  std::optional<GivenValue> find(std::string_view name) const;

  void reserve(size_t bytes) { packed_.reserve(bytes); }
  size_t bytes() const { return packed_.size(); }

  // The same for inputs that differ only in order, nulls or the spelling of numbers. Stored digests
  // are taken of it, so its form is fixed.
  void append_canonical(std::string& text) const;

 private:
  void push_json(const JsonValue& json);

  std::string packed_;
};

// An input of a record, by the name of its field, which for a member of an object is as
// "applicant.age". Null if it has no value.
const JsonValue* find_input(const JsonValue& inputs, std::string_view name);

}  // namespace tael::decision
