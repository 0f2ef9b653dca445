#include "decision/features/event_type.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/strings.h"

namespace tael::decision {
namespace {

[[noreturn]] void refuse_input(const InputField& field, std::string_view wanted,
                               const JsonValue& given) {
  const bool is_text = given.is(JsonValue::Kind::String);
  const bool is_scalar = is_text || given.is(JsonValue::Kind::Number);
  fail(ErrorCode::InvalidArgument, "the input '{}' must be {}, not {}", field.name, wanted,
       !is_scalar ? std::string(given.kind_name())
                  : (is_text ? "the string " : "the number ") + in_quotes(given.text()));
}

Value read_scalar(const InputField& field, const JsonValue& json) {
  const std::optional<Value> value = value_from_json(json, field.type);
  if (!value) refuse_input(field, describe_type(field.type), json);
  if (!value->is_present()) return *value;
  if (field.type == Type::Number) {
    const double number = value->number();
    if (std::isinf(number)) refuse_input(field, "a finite number", json);
    if (field.whole && number != std::trunc(number)) refuse_input(field, "a whole number", json);
    if (field.whole && std::abs(number) >= 0x1p53)
      refuse_input(field, "under 2^53 (declare a longer identifier as a string)", json);
    if (field.least && number < *field.least)
      refuse_input(field, fmt::format("at least {}", *field.least), json);
    if (field.most && number > *field.most)
      refuse_input(field, fmt::format("at most {}", *field.most), json);
  } else if (!field.choices.empty() && std::ranges::count(field.choices, value->string()) == 0) {
    refuse_input(field, "one of " + list_in_quotes(field.choices), json);
  }
  return *value;
}

// Any nesting will do, so long as the numbers are all there.
void read_elements(const InputField& field, const JsonValue& json, std::span<double> elements,
                   size_t& count) {
  if (json.is(JsonValue::Kind::Array)) {
    for (const JsonValue& part : json) read_elements(field, part, elements, count);
    return;
  }
  const Value value = read_scalar(field, json);
  if (!value.is_present() && !field.optional) refuse_input(field, "all numbers", json);
  if (count < elements.size()) elements[count] = value.is_present() ? value.number() : NAN;
  ++count;
}

Tensor read_array(const InputField& field, const JsonValue* json) {
  Tensor tensor(DType::F64, field.shape);
  const std::span<double> elements = tensor.mutable_values<double>();
  if (json == nullptr) {
    std::ranges::fill(elements, NAN);
    return tensor;
  }
  if (!json->is(JsonValue::Kind::Array)) refuse_input(field, "an array of numbers", *json);
  size_t count = 0;
  read_elements(field, *json, elements, count);
  if (count != elements.size()) {
    fail(ErrorCode::InvalidArgument, "the input '{}' must hold {} numbers, not {}", field.name,
         elements.size(), count);
  }
  return tensor;
}

}  // namespace

std::vector<std::string> column_names(const InputField& field) {
  if (!field.is_array()) return {field.name};
  std::vector<std::string> names;
  for (int64_t i = 0; i < field.shape.elements(); ++i)
    names.push_back(fmt::format("{}_{}", field.name, i));
  return names;
}

RowSchema schema_of(const std::vector<const InputField*>& fields) {
  Graph graph;
  for (const InputField* field : fields) {
    std::vector<Column> columns;
    for (std::string& name : column_names(*field)) columns.push_back({std::move(name)});
    const DType dtype = field->type == Type::Number ? DType::F64 : DType::String;
    const TensorType type{dtype, {Dim::symbol(kBatchSymbol), std::ssize(columns)}};
    graph.add_input(field->name, type, std::move(columns));
  }
  return RowSchema(graph);
}

void derive(std::span<const Derived> derived, Stage stage, Frame& frame) {
  for (const Derived& each : derived) {
    if (each.stage == stage) frame.values[each.slot] = each.expression.evaluate(frame.values);
  }
}

const InputField* EventType::find(std::string_view field) const {
  const auto found = std::ranges::find(fields, field, &InputField::name);
  return found == fields.end() ? nullptr : &*found;
}

bool EventType::needs(const InputField& field, Purpose purpose) const {
  return !field.optional && (purpose == Purpose::Decision || feeds_windows[&field - fields.data()]);
}

void EventType::read(const JsonValue& object, Purpose purpose, int64_t arrival,
                     FunctionRef<bool(std::string_view)> is_known, Frame& frame) const {
  thread_local std::vector<const JsonValue*> given;
  given.assign(fields.size(), nullptr);
  size_t next = 0;  // Members nearly always come in the order of the fields.
  for (const JsonValue& member : object.as_object("'inputs'")) {
    const bool is_next = next < fields.size() && fields[next].name == member.key();
    const InputField* field = is_next ? &fields[next] : find(member.key());
    if (field == nullptr) {
      if (is_known(member.key())) continue;
      std::vector<std::string> names;
      for (const InputField& each : fields) names.push_back(each.name);
      fail(ErrorCode::InvalidArgument, "there is no input {}: the inputs are {}",
           in_quotes(member.key()), list_in_quotes(names));
    }
    next = field - fields.data();
    if (given[next] != nullptr)
      fail(ErrorCode::InvalidArgument, "the input '{}' is given twice", field->name);
    given[next++] = &member;
  }

  frame.reset(value_count, tensor_count);
  for (size_t i = 0; i < fields.size(); ++i) {
    const InputField& field = fields[i];
    const JsonValue* json = given[i] && !given[i]->is(JsonValue::Kind::Null) ? given[i] : nullptr;
    if (field.is_array())
      frame.tensors[field.slot] = read_array(field, json);
    else if (json != nullptr)
      frame.values[field.slot] = frame.keep(read_scalar(field, *json));
    const bool lacks = field.is_array() ? json == nullptr : !frame.values[field.slot].is_present();
    if (lacks && needs(field, purpose)) {
      fail(ErrorCode::InvalidArgument, "the input '{}' is missing, and is not declared optional",
           field.name);
    }
  }
  const bool has_time = time_slot && frame.values[*time_slot].is_present();
  frame.time = has_time ? frame.values[*time_slot].micros() : arrival;
}

void EventType::write(const Frame& frame, JsonWriter& json) const {
  json.begin_object();
  for (const InputField& field : fields) {
    json.key(field.name);
    if (!field.is_array()) {
      write_value(frame.values[field.slot], json);
      continue;
    }
    json.begin_array();
    for (const double number : frame.tensors[field.slot]->values<double>())
      write_value(Value::of_number(number), json);
    json.end_array();
  }
  json.end_object();
}

}  // namespace tael::decision
