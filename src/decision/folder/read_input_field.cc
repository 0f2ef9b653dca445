#include "base/strings.h"
#include "decision/folder/reading.h"

namespace tael::decision {
namespace {

constexpr int64_t kLargestArray = 1 << 20;
constexpr int64_t kLongestString = 1 << 20;

// "number", "optional integer".
void read_type_words(const Setting& setting, InputField& field) {
  constexpr std::string_view kOptional = "optional ";
  std::string_view word = setting.text();
  field.optional = word.starts_with(kOptional);
  if (field.optional) word.remove_prefix(kOptional.size());
  field.whole = word == "integer";
  if (field.whole) return;
  for (const Type type :
       {Type::Number, Type::String, Type::Bool, Type::Timestamp, Type::Duration}) {
    field.type = type;
    if (word == type_name(type)) return;
  }
  setting.reject(
      "{} is not a type: there are number, integer, string, bool, timestamp and duration",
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

}  // namespace

Type read_type(const Setting& setting) {
  InputField field;
  read_type_words(setting, field);
  return field.type;
}

InputField read_input_field(const Setting& setting) {
  InputField field{.name = setting.key()};
  read_type_words(setting.is_map() ? setting.require("type") : setting, field);
  if (!setting.is_map()) return field;

  if (field.type == Type::Number)
    setting.expect_keys({"type", "optional", "min", "max", "shape"});
  else if (field.type == Type::String)
    setting.expect_keys({"type", "optional", "one_of", "max_bytes"});
  else
    setting.expect_keys({"type", "optional"});
  if (const Setting* optional = setting.find("optional")) field.optional = optional->boolean();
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
  return field;
}

}  // namespace tael::decision
