#include "decision/features/inputs.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "decision/crypto/digest.h"
#include "decision/features/value_text.h"

// A value is packed as a byte for its kind, a word of 8 bytes, and perhaps more. The word is a
// number's bits, the count of an array's elements or of an object's members, which follow it, or
// else the length of the text that follows it. A member is the length of its name, the name and the
// value.

namespace tael::decision {
namespace {

using Kind = JsonValue::Kind;

constexpr size_t kWordBytes = 8;

void pack_head(Kind kind, int64_t word, std::string& packed) {
  packed += static_cast<char>(kind);
  packed += Packed(word);
}

void pack_text(Kind kind, std::string_view text, std::string& packed) {
  pack_head(kind, std::ssize(text), packed);
  packed += text;
}

std::string_view take_bytes(size_t count, std::string_view& packed) {
  const std::string_view bytes = packed.substr(0, count);
  packed.remove_prefix(count);
  return bytes;
}

int64_t take_word(std::string_view& packed) { return unpack(take_bytes(kWordBytes, packed)); }

std::string_view take_name(std::string_view& packed) {
  return take_bytes(take_word(packed), packed);
}

GivenValue take_value(std::string_view& packed) {
  GivenValue value{static_cast<Kind>(take_bytes(1, packed)[0])};
  const int64_t word = take_word(packed);
  if (value.is(Kind::Number)) {
    value.number = std::bit_cast<double>(word);
  } else if (value.is(Kind::Array) || value.is(Kind::Object)) {
    value.size = word;
    const std::string_view before = packed;
    for (int64_t i = 0; i < word; ++i) {
      if (value.is(Kind::Object)) take_name(packed);
      take_value(packed);
    }
    value.text = before.substr(0, before.size() - packed.size());
  } else {
    value.text = take_bytes(word, packed);
  }
  return value;
}

// What follows "OWNER." in a name, or nothing.
std::string_view name_within(std::string_view owner, std::string_view name) {
  const bool is_within = name.starts_with(owner) && name.substr(owner.size()).starts_with('.');
  return is_within ? name.substr(owner.size() + 1) : std::string_view();
}

std::optional<GivenValue> find_member(std::string_view packed, std::string_view name) {
  while (!packed.empty()) {
    const std::string_view key = take_name(packed);
    const GivenValue value = take_value(packed);
    if (key == name && !value.is(Kind::Null)) return value;
    if (!value.is(Kind::Object) || name_within(key, name).empty()) continue;
    if (const auto member = find_member(value.text, name_within(key, name))) return member;
  }
  return std::nullopt;
}

}  // namespace

GivenValue GivenValue::of(const JsonValue& json) {
  if (json.is(Kind::Array) || json.is(Kind::Object)) return {json.kind()};
  return {json.kind(), json.to_number<double>().value_or(0), json.text()};
}

void GivenValue::for_each_element(FunctionRef<void(const GivenValue&)> visit) const {
  for (std::string_view rest = text; !rest.empty();) visit(take_value(rest));
}

void GivenValue::for_each_member(
    FunctionRef<void(std::string_view, const GivenValue&)> visit) const {
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view name = take_name(rest);
    visit(name, take_value(rest));
  }
}

Inputs Inputs::of(const JsonValue& object) {
  Inputs inputs;
  inputs.packed_.reserve(32 * object.as_object("'inputs'").size());
  for (const JsonValue& member : object) inputs.add(member.key(), member);
  return inputs;
}

void Inputs::add(std::string_view name, const Value& value) {
  push_name(name);
  push_value(value);
}

void Inputs::add(std::string_view name, std::span<const double> numbers) {
  push_name(name);
  push_array(std::ssize(numbers));
  for (const double number : numbers) push_value(Value::of_number(number));
}

void Inputs::add(std::string_view name, const JsonValue& json) {
  push_name(name);
  push_json(json);
}

void Inputs::push_name(std::string_view name) {
  packed_.append(Packed(std::ssize(name))).append(name);
}

void Inputs::push(const GivenValue& scalar) {
  if (scalar.is(Kind::Number))
    pack_head(Kind::Number, std::bit_cast<int64_t>(scalar.number), packed_);
  else
    pack_text(scalar.kind, scalar.is(Kind::Null) ? "null" : scalar.text, packed_);
}

void Inputs::push_array(int64_t size) { pack_head(Kind::Array, size, packed_); }

void Inputs::push_value(const Value& value) {
  if (!value.is_present()) return push({});
  if (value.type() == Type::String) return push({Kind::String, 0, value.string()});
  if (value.type() == Type::Number && !std::isinf(value.number()))
    return push({Kind::Number, value.number()});
  if (value.type() == Type::List) {
    push_array(std::ssize(value.parts()));
    for (const Value& item : value.parts()) push_value(item);
    return;
  }
  if (value.type() == Type::Object) {
    Inputs members;
    for (size_t i = 0; i < value.parts().size(); i += 2)
      members.add(value.parts()[i].string(), value.parts()[i + 1]);
    return push_object(members);
  }
  std::string text;
  append_value(value, text);
  push({value.type() == Type::Bool ? Kind::Bool : Kind::String, 0, text});
}

void Inputs::push_json(const JsonValue& json) {
  if (json.is(Kind::Array)) {
    push_array(std::ssize(json));
    for (const JsonValue& element : json) push_json(element);
  } else if (json.is(Kind::Object)) {
    push_object(of(json));
  } else {
    push(GivenValue::of(json));
  }
}

void Inputs::for_each(FunctionRef<void(std::string_view, const GivenValue&)> visit) const {
  GivenValue{Kind::Object, 0, packed_}.for_each_member(visit);
}

std::optional<GivenValue> Inputs::find(std::string_view name) const {
  return find_member(packed_, name);
}

void Inputs::append_canonical(std::string& text) const {
  struct Member {
    std::string_view name;
    std::string_view packed;
  };
  std::vector<Member> members;
  members.reserve(32);
  for (std::string_view rest = packed_; !rest.empty();) {
    const std::string_view before = rest;
    const std::string_view name = take_name(rest);
    if (!take_value(rest).is(Kind::Null))
      members.push_back({name, before.substr(0, before.size() - rest.size())});
  }
  std::ranges::sort(members, {}, &Member::name);
  pack_head(Kind::Object, std::ssize(members), text);
  for (const Member& member : members) text += member.packed;
}

const JsonValue* find_input(const JsonValue& inputs, std::string_view name) {
  if (const JsonValue* found = inputs.find(name)) return found;
  for (const JsonValue& member : inputs) {
    if (!member.is(Kind::Object) || name_within(member.key(), name).empty()) continue;
    if (const JsonValue* found = find_input(member, name_within(member.key(), name))) return found;
  }
  return nullptr;
}

}  // namespace tael::decision
