#include "decision/features/input_field.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace tael::decision {

// Where a value lies within the inputs. It is spelt out only for a message.
struct InputReader::Place {
  std::string_view name;  // Empty for an item of a list.
  const Place* outer = nullptr;
  int64_t index = 0;
  bool is_in_list = false;

  Place member(std::string_view its_name) const { return {its_name, this, 0, is_in_list}; }

  std::string text(bool with_indexes = true) const {
    if (outer == nullptr) return std::string(name);
    const std::string start = outer->text(with_indexes);
    if (!name.empty()) return fmt::format("{}.{}", start, name);
    return with_indexes ? fmt::format("{}[{}]", start, index) : start;
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    fail(ErrorCode::InvalidArgument, "the input '{}' {}", text(), problem);
  }

  [[noreturn]] void refuse(std::string_view wanted, const GivenValue& given) const {
    std::string shown(JsonValue(given.kind, {}).kind_name());
    if (given.is(GivenValue::Kind::String)) shown = "the string " + in_quotes(given.text);
    if (given.is(GivenValue::Kind::Number)) shown = fmt::format("the number '{}'", given.number);
    refuse(fmt::format("must be {}, not {}", wanted, shown));
  }
};

namespace {

constexpr std::string_view kLacking = "is missing, and is not declared optional";

constexpr std::string_view kUtf8 = "UTF-8";

// What a value must be, and is not. Empty if there is nothing, but for a string's length.
std::string limit_broken_by(const Value& value, const InputField& field) {
  if (field.type == Type::Number) {
    const double number = value.number();
    if (std::isinf(number)) return "a finite number";
    if (field.whole && number != std::trunc(number)) return "a whole number";
    if (field.whole && std::abs(number) >= 0x1p53)
      return "under 2^53 (declare a longer identifier as a string)";
    if (field.least && number < *field.least) return fmt::format("at least {}", *field.least);
    if (field.most && number > *field.most) return fmt::format("at most {}", *field.most);
  } else if (field.type == Type::String) {
    if (valid_utf8_length(value.string()) != value.string().size()) return std::string(kUtf8);
    if (!field.choices.empty() && std::ranges::count(field.choices, value.string()) == 0)
      return "one of " + list_in_quotes(field.choices);
  }
  return {};
}

// Any nesting will do, so long as the numbers are all there.
void for_each_leaf(const GivenValue& given, FunctionRef<void(const GivenValue&)> visit) {
  if (!given.is(GivenValue::Kind::Array)) return visit(given);
  given.for_each_element([&](const GivenValue& part) { for_each_leaf(part, visit); });
}

std::vector<Value>& start_object(const InputField& object, Frame& frame) {
  std::vector<Value>& members = frame.store.add_parts();
  members.resize(2 * object.parts.size());
  for (size_t i = 0; i < object.parts.size(); ++i)
    members[2 * i] = Value::of_string(object.parts[i].name);
  return members;
}

}  // namespace

Structure InputField::structure() const {
  Structure structure{.name = name, .type = type, .choices = choices, .most_items = most_items};
  for (const InputField& part : parts) structure.parts.push_back(part.structure());
  return structure;
}

bool InputField::admits(const Value& value) const {
  return (type != Type::String || std::ssize(value.string()) <= most_bytes) &&
         limit_broken_by(value, *this).empty();
}

Value InputReader::read_scalar(const InputField& field, const GivenValue& given,
                               const Place& place) const {
  const std::optional<Value> value = value_from_given(given, field.type);
  if (!value) place.refuse(describe_type(field.type), given);
  const std::string wanted = value->is_present() ? limit_broken_by(*value, field) : "";
  if (wanted == kUtf8) place.refuse("must be UTF-8");
  if (!wanted.empty()) place.refuse(wanted, given);
  return *value;
}

Tensor InputReader::read_array(const InputField& field, const GivenValue& given,
                               const Place& place) const {
  Tensor tensor(DType::F64, field.shape);
  const std::span<double> elements = tensor.mutable_values<double>();
  if (given.is(GivenValue::Kind::Null)) {
    std::ranges::fill(elements, NAN);
    return tensor;
  }
  if (!given.is(GivenValue::Kind::Array)) place.refuse("an array of numbers", given);
  size_t count = 0;
  for_each_leaf(given, [&](const GivenValue& element) {
    const Value value = read_scalar(field, element, place);
    if (!value.is_present() && !field.optional) place.refuse("all numbers", element);
    if (count < elements.size()) elements[count] = value.is_present() ? value.number() : NAN;
    ++count;
  });
  if (count != elements.size())
    place.refuse(fmt::format("must hold {} numbers, not {}", elements.size(), count));
  return tensor;
}

Value InputReader::read_list(const InputField& field, const GivenValue& given, const Place& place) {
  if (given.size > field.most_items) {
    place.refuse(
        fmt::format("has {} items, and its 'max_items' is {}", given.size, field.most_items));
  }
  std::vector<Value>& items = frame_.store.add_parts();
  items.reserve(given.size);
  given.for_each_element([&](const GivenValue& element) {
    const Place at{{}, &place, std::ssize(items), true};
    items.push_back(read_value(field.parts[0], element, at));
    if (!items.back().is_present() && !field.parts[0].optional) at.refuse(kLacking);
  });
  return Value::of_list(items);
}

Value InputReader::read_members(const InputField& field, const GivenValue& given,
                                const Place& place) {
  std::vector<Value>& members = start_object(field, frame_);
  const auto member_for = [&](const InputField& part) -> Value& {
    return members[2 * (&part - field.parts.data()) + 1];
  };
  // Outside lists each member has a slot, which holds what was given under its whole name.
  const bool has_slots = !place.is_in_list;
  for (const InputField& part : field.parts) {
    if (has_slots) member_for(part) = frame_.values[part.slot];
  }
  const auto take = [&](std::string_view name, const GivenValue& value) {
    const auto part = std::ranges::find(field.parts, name, &InputField::name);
    if (part == field.parts.end()) {
      if (leniency_.is_known(fmt::format("{}.{}", place.text(false), name))) return;
      std::vector<std::string> names;
      for (const InputField& each : field.parts) names.push_back(each.name);
      place.refuse(fmt::format("has no member {}: its members are {}", in_quotes(name),
                               list_in_quotes(names)));
    }
    const Value read = read_value(*part, value, place.member(name));
    if (!read.is_present()) return;
    if (member_for(*part).is_present()) place.member(name).refuse("is given twice");
    member_for(*part) = read;
  };
  if (given.is(GivenValue::Kind::Object)) given.for_each_member(take);

  bool has_value = !has_slots;
  for (const InputField& part : field.parts) {
    Value& member = member_for(part);
    if (has_slots && part.type == Type::Object && !member.is_present())
      member = read_members(part, {}, place.member(part.name));
    if (has_slots) frame_.values[part.slot] = member;
    has_value |= member.is_present();
  }
  // A table cannot tell an object whose members are all missing from none, so nothing does.
  if (!has_value) return {};
  for (const InputField& part : field.parts) {
    if (!part.optional && !member_for(part).is_present() &&
        !(has_slots && leniency_.takes_partial_objects))
      place.member(part.name).refuse(kLacking);
  }
  return Value::of_object(members);
}

Value InputReader::read_value(const InputField& field, const GivenValue& given,
                              const Place& place) {
  if (field.type == Type::List && given.is(GivenValue::Kind::Array))
    return read_list(field, given, place);
  if (field.type == Type::Object && given.is(GivenValue::Kind::Object))
    return read_members(field, given, place);
  if (given.is(GivenValue::Kind::String) && !is_nested(field.type) &&
      std::ssize(given.text) > field.most_bytes && !leniency_.takes_long_strings) {
    place.refuse(fmt::format("has {} bytes, and its 'max_bytes' is {}", given.text.size(),
                             field.most_bytes));
  }
  const Value value = read_scalar(field, given, place);
  return field.type == Type::String ? frame_.keep(value) : value;
}

void InputReader::read_field(const InputField& field, const GivenValue& given) {
  if (field.is_array())
    frame_.tensors[field.slot] = read_array(field, given, {field.name});
  else
    frame_.values[field.slot] = read_value(field, given, {field.name});
}

void InputReader::read_object(const InputField& object, const GivenValue& given) {
  const Place place{object.name};
  if (!given.is(GivenValue::Kind::Object)) read_scalar(object, given, place);  // Null will do.
  frame_.values[object.slot] = read_members(object, given, place);
}

void gather_object(const InputField& object, Frame& frame) {
  if (!frame.values[object.slot].is_present()) return;
  std::vector<Value>& members = start_object(object, frame);
  for (size_t i = 0; i < object.parts.size(); ++i) {
    if (object.parts[i].type == Type::Object) gather_object(object.parts[i], frame);
    members[2 * i + 1] = frame.values[object.parts[i].slot];
  }
  frame.values[object.slot] = Value::of_object(members);
}

}  // namespace tael::decision
