#include "base/strings.h"
#include "decision/folder/reading.h"

namespace tael::decision {
namespace {

constexpr int64_t kLargestArray = 1 << 20;
constexpr int64_t kLongestString = 1 << 20;
constexpr int64_t kLongestList = 100'000;
constexpr int64_t kUsualMostItems = 1000;
constexpr int64_t kUsualMostInnerItems = 100;  // Of a list within a list.
constexpr int kDeepestInput = 5;               // In lists and objects.

// "number", "optional integer".
void read_type_words(const Setting& setting, InputField& field) {
  constexpr std::string_view kOptional = "optional ";
  std::string_view word = setting.text();
  field.optional = word.starts_with(kOptional);
  if (field.optional) word.remove_prefix(kOptional.size());
  field.whole = word == "integer";
  if (field.whole) return;
  for (const Type type : {Type::Number, Type::String, Type::Bool, Type::Timestamp, Type::Duration,
                          Type::List, Type::Object}) {
    field.type = type;
    if (word == type_name(type)) return;
  }
  setting.reject(
      "{} is not a type: there are number, integer, string, bool, timestamp, duration, list and "
      "object",
      in_quotes(word));
}

void read_shape(const Setting& setting, InputField& field) {
  for (const Setting& axis : setting.one_or_more()) {
    const double extent = axis.number();
    if (extent < 1 || extent * field.shape.elements() > kLargestArray ||
        extent != static_cast<int64_t>(extent) || field.shape.rank() + 1 == Shape::kMaxRank)
      axis.reject("a shape is a few whole numbers, whose product is at most {}", kLargestArray);
    field.shape.push_back(static_cast<int64_t>(extent));
  }
}

// The settings that go with a type. Those of a list's plain items stand beside its own.
void expect_input_keys(const Setting& setting, const InputField& field, bool is_outermost) {
  std::vector<std::string_view> known = {"type", "optional"};
  const Type plain = field.type == Type::List ? field.parts[0].type : field.type;
  if (is_nested(field.type)) known.emplace_back("of");
  if (field.type == Type::List) known.emplace_back("max_items");
  if (plain == Type::Number) known.insert(known.end(), {"min", "max"});
  if (field.type == Type::Number && is_outermost) known.emplace_back("shape");
  if (plain == Type::String) known.insert(known.end(), {"one_of", "max_bytes"});
  setting.expect_keys(known);
}

void read_bounds(const Setting& setting, InputField& field) {
  if (const Setting* least = setting.find("min")) field.least = least->number();
  if (const Setting* most = setting.find("max")) field.most = most->number();
  if (field.least && field.most && *field.least > *field.most) setting.reject("min is above max");
  if (const Setting* shape = setting.find("shape")) read_shape(*shape, field);
  if (const Setting* most = setting.find("max_bytes")) {
    if (most->number() < 1 || most->number() > kLongestString)
      most->reject("'max_bytes' is from 1 to {}", kLongestString);
    field.most_bytes = static_cast<int64_t>(most->number());
  }
  if (const Setting* choices = setting.find("one_of")) {
    for (const Setting& choice : choices->one_or_more()) field.choices.push_back(choice.text());
  }
}

InputField read_field(const Setting& setting, int depth, bool is_in_list);

void read_members(const Setting& members, int depth, bool is_in_list, InputField& object) {
  if (depth > kDeepestInput) members.reject("inputs nest at most {} deep", kDeepestInput);
  for (const Setting& member : members.entries()) {
    if (member.key().find_first_of(".`") != std::string::npos)
      member.reject("a member's name cannot hold a dot or a backtick");
    object.parts.push_back(read_field(member, depth, is_in_list));
  }
  if (object.parts.empty()) members.reject("an object needs a member");
}

// A map under 'of' is always the members, since one of those may well be called 'type'.
void read_items(const Setting& setting, int depth, bool is_in_list, InputField& list) {
  const Setting& items = setting.require("of");
  InputField& item = list.parts.emplace_back(InputField{.type = Type::Object});
  if (items.is_map()) {
    read_members(items, depth, true, item);
  } else {
    read_type_words(items, item);
    if (is_nested(item.type)) items.reject("'of' is a plain type, or a map of each item's members");
  }
  list.most_items = is_in_list ? kUsualMostInnerItems : kUsualMostItems;
  if (const Setting* most = setting.find("max_items")) {
    if (most->number() < 1 || most->number() > kLongestList)
      most->reject("'max_items' is from 1 to {}", kLongestList);
    list.most_items = static_cast<int64_t>(most->number());
  }
}

InputField read_field(const Setting& setting, int depth, bool is_in_list) {
  InputField field{.name = setting.key()};
  read_type_words(setting.is_map() ? setting.require("type") : setting, field);
  if (is_nested(field.type) && setting.find("of") == nullptr) {
    setting.reject("say what it holds, as in {{type: {}, of: {{balance: number}}}}",
                   type_name(field.type));
  }
  if (!setting.is_map()) return field;
  if (field.type == Type::List) read_items(setting, depth + 1, is_in_list, field);
  if (field.type == Type::Object) read_members(setting.require("of"), depth + 1, is_in_list, field);
  expect_input_keys(setting, field, depth == 0);
  if (const Setting* optional = setting.find("optional")) field.optional = optional->boolean();
  read_bounds(setting, field.type == Type::List ? field.parts[0] : field);
  return field;
}

// Gives a field its slot, and lists it or, for an object, its members.
void declare_field(const Setting& at, InputField& field, const InputField& outer,
                   const DeclareInput& declare, EventType& event_type) {
  InputField whole = field;
  if (outer.owner) {
    whole.name = outer.name + "." + field.name;
    whole.optional |= outer.optional;
    whole.owner = outer.owner;
  }
  whole.slot = field.slot = declare(at, whole);
  if (field.type != Type::Object) return event_type.fields.push_back(std::move(whole));
  if (!whole.owner) whole.owner = static_cast<int32_t>(event_type.objects.size());
  for (InputField& member : field.parts) declare_field(at, member, whole, declare, event_type);
}

}  // namespace

Type read_type(const Setting& setting) {
  InputField field;
  read_type_words(setting, field);
  if (is_nested(field.type)) setting.reject("only an input can be a list or an object");
  return field.type;
}

void read_input_fields(const Setting& inputs, const DeclareInput& declare, EventType& event_type) {
  for (const Setting& setting : inputs.entries()) {
    InputField field = read_field(setting, 0, false);
    declare_field(setting, field, {}, declare, event_type);
    if (field.type == Type::Object) event_type.objects.push_back(std::move(field));
  }
}

}  // namespace tael::decision
