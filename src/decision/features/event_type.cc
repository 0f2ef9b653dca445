#include "decision/features/event_type.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

namespace tael::decision {
namespace {

bool has_part(const InputField& field, std::string_view name) {
  if (!name.starts_with(field.name)) return false;
  name.remove_prefix(field.name.size());
  if (!name.starts_with('.')) return name.empty();
  const std::vector<InputField>& members =
      field.type == Type::List ? field.parts[0].parts : field.parts;
  return std::ranges::any_of(
      members, [&](const InputField& member) { return has_part(member, name.substr(1)); });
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
    if (each.stage == stage)
      frame.values[each.slot] = frame.keep(each.expression.evaluate(frame.values));
  }
}

const InputField* EventType::find(std::string_view field) const {
  const auto found = std::ranges::find(fields, field, &InputField::name);
  return found == fields.end() ? nullptr : &*found;
}

bool EventType::needs(const InputField& field, Purpose purpose) const {
  return !field.optional && (purpose != Purpose::Event || feeds_windows[&field - fields.data()]);
}

bool EventType::knows(std::string_view input) const {
  return std::ranges::any_of(outermost(),
                             [&](const InputField* field) { return has_part(*field, input); });
}

std::vector<const InputField*> EventType::outermost() const {
  std::vector<const InputField*> all;
  all.reserve(fields.size());
  for (const InputField& field : fields) {
    const InputField* top = field.owner ? &objects[*field.owner] : &field;
    if (all.empty() || all.back() != top) all.push_back(top);
  }
  return all;
}

void EventType::read(const Inputs& inputs, Purpose purpose, int64_t arrival,
                     FunctionRef<bool(std::string_view)> is_known, Frame& frame) const {
  thread_local std::vector<std::optional<GivenValue>> each_threads;
  std::vector<std::optional<GivenValue>>& given = each_threads;  // By field, and then by object.
  given.assign(fields.size() + objects.size(), std::nullopt);
  size_t next = 0;  // Inputs nearly always come in the order of the fields.
  inputs.for_each([&](std::string_view key, const GivenValue& value) {
    if (next >= fields.size() || fields[next].name != key) {
      next = std::ranges::find(fields, key, &InputField::name) - fields.begin();
      if (next == fields.size())
        next += std::ranges::find(objects, key, &InputField::name) - objects.begin();
    }
    if (next == given.size()) {
      // What this version knows and has not found here is a part of a list, or an inner object.
      if (!knows(key) && is_known(key)) return;
      std::vector<std::string> names;
      for (const InputField* each : outermost()) names.push_back(each->name);
      fail(ErrorCode::InvalidArgument, "there is no input {}: the inputs are {}", in_quotes(key),
           list_in_quotes(names));
    }
    if (given[next]) fail(ErrorCode::InvalidArgument, "the input '{}' is given twice", key);
    given[next++] = value;
  });

  frame.reset(value_count, tensor_count);
  const InputReader::Leniency leniency{purpose == Purpose::Replay, purpose == Purpose::Event,
                                       is_known};
  InputReader reader(leniency, frame);
  for (size_t i = 0; i < fields.size(); ++i)
    reader.read_field(fields[i], given[i].value_or(GivenValue()));
  for (size_t i = 0; i < objects.size(); ++i)
    reader.read_object(objects[i], given[fields.size() + i].value_or(GivenValue()));
  for (size_t i = 0; i < fields.size(); ++i) {
    const InputField& field = fields[i];
    const bool lacks = field.is_array() ? !given[i] || given[i]->is(GivenValue::Kind::Null)
                                        : !frame.values[field.slot].is_present();
    if (lacks && needs(field, purpose)) {
      fail(ErrorCode::InvalidArgument, "the input '{}' is missing, and is not declared optional",
           field.name);
    }
  }
  frame.time = time_in(frame, arrival);
}

void EventType::write(const Frame& frame, JsonWriter& json) const {
  json.begin_object();
  for (const InputField* top : outermost()) {
    const InputField& field = *top;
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
