#include "decision/features/event_type.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace tael::decision {
namespace {

[[noreturn]] void refuse_input(const InputField& field, std::string_view wanted,
                               const GivenValue& given) {
  std::string shown(JsonValue(given.kind, {}).kind_name());
  if (given.is(GivenValue::Kind::String)) shown = "the string " + in_quotes(given.text);
  if (given.is(GivenValue::Kind::Number)) shown = fmt::format("the number '{}'", given.number);
  fail(ErrorCode::InvalidArgument, "the input '{}' must be {}, not {}", field.name, wanted, shown);
}

Value read_scalar(const InputField& field, const GivenValue& given) {
  const std::optional<Value> value = value_from_given(given, field.type);
  if (!value) refuse_input(field, describe_type(field.type), given);
  if (!value->is_present()) return *value;
  if (field.type == Type::Number) {
    const double number = value->number();
    if (std::isinf(number)) refuse_input(field, "a finite number", given);
    if (field.whole && number != std::trunc(number)) refuse_input(field, "a whole number", given);
    if (field.whole && std::abs(number) >= 0x1p53)
      refuse_input(field, "under 2^53 (declare a longer identifier as a string)", given);
    if (field.least && number < *field.least)
      refuse_input(field, fmt::format("at least {}", *field.least), given);
    if (field.most && number > *field.most)
      refuse_input(field, fmt::format("at most {}", *field.most), given);
  } else if (field.type == Type::String && valid_utf8_length(given.text) != given.text.size()) {
    fail(ErrorCode::InvalidArgument, "the input '{}' must be UTF-8", field.name);
  } else if (!field.choices.empty() && std::ranges::count(field.choices, value->string()) == 0) {
    refuse_input(field, "one of " + list_in_quotes(field.choices), given);
  }
  return *value;
}

// Any nesting will do, so long as the numbers are all there.
void read_elements(const InputField& field, const GivenValue& given, std::span<double> elements,
                   size_t& count) {
  if (given.is(GivenValue::Kind::Array)) {
    given.for_each_element(
        [&](const GivenValue& part) { read_elements(field, part, elements, count); });
    return;
  }
  const Value value = read_scalar(field, given);
  if (!value.is_present() && !field.optional) refuse_input(field, "all numbers", given);
  if (count < elements.size()) elements[count] = value.is_present() ? value.number() : NAN;
  ++count;
}

Tensor read_array(const InputField& field, const GivenValue* given) {
  Tensor tensor(DType::F64, field.shape);
  const std::span<double> elements = tensor.mutable_values<double>();
  if (given == nullptr) {
    std::ranges::fill(elements, NAN);
    return tensor;
  }
  if (!given->is(GivenValue::Kind::Array)) refuse_input(field, "an array of numbers", *given);
  size_t count = 0;
  read_elements(field, *given, elements, count);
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
  return !field.optional && (purpose != Purpose::Event || feeds_windows[&field - fields.data()]);
}

void EventType::read(const Inputs& inputs, Purpose purpose, int64_t arrival,
                     FunctionRef<bool(std::string_view)> is_known, Frame& frame) const {
  thread_local std::vector<std::optional<GivenValue>> by_field;
  by_field.assign(fields.size(), std::nullopt);
  size_t next = 0;  // Inputs nearly always come in the order of the fields.
  inputs.for_each([&](std::string_view key, const GivenValue& value) {
    const bool is_next = next < fields.size() && fields[next].name == key;
    const InputField* field = is_next ? &fields[next] : find(key);
    if (field == nullptr) {
      if (is_known(key)) return;
      std::vector<std::string> names;
      for (const InputField& each : fields) names.push_back(each.name);
      fail(ErrorCode::InvalidArgument, "there is no input {}: the inputs are {}", in_quotes(key),
           list_in_quotes(names));
    }
    next = field - fields.data();
    if (by_field[next])
      fail(ErrorCode::InvalidArgument, "the input '{}' is given twice", field->name);
    if (value.is(GivenValue::Kind::String) && std::ssize(value.text) > field->most_bytes &&
        purpose != Purpose::Replay) {
      fail(ErrorCode::InvalidArgument, "the input '{}' has {} bytes, and its 'max_bytes' is {}",
           field->name, value.text.size(), field->most_bytes);
    }
    by_field[next++] = value;
  });

  frame.reset(value_count, tensor_count);
  for (size_t i = 0; i < fields.size(); ++i) {
    const InputField& field = fields[i];
    const GivenValue* given =
        by_field[i] && !by_field[i]->is(GivenValue::Kind::Null) ? &*by_field[i] : nullptr;
    if (field.is_array())
      frame.tensors[field.slot] = read_array(field, given);
    else if (given != nullptr)
      frame.values[field.slot] = frame.keep(read_scalar(field, *given));
    const bool lacks = field.is_array() ? given == nullptr : !frame.values[field.slot].is_present();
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
