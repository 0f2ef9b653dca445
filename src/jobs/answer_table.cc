#include "jobs/answer_table.h"

#include <algorithm>

#include "decision/features/value_text.h"

namespace tael {
namespace {

// Fills `places` too. An output keeps its own name, unless another column has that.
std::vector<ValueColumn> answer_columns(const decision::Decision& decision, const std::string& id,
                                        bool has_errors, TextMap<size_t>& places) {
  std::vector<std::pair<std::string, ValueColumn>> all{{"outcome", {"outcome"}}};
  for (const decision::DecisionModel& model : decision.models) {
    for (const decision::DecisionModel::Variable& variable : model.variables) {
      const std::string name = model.name + "." + variable.name;
      all.push_back({"scores." + name, {name, variable.type}});
    }
  }
  for (const decision::DecisionOutput& output : decision.outputs)
    all.push_back({"outputs." + output.name, {output.name, output.value.type()}});
  for (size_t i = 1; i <= decision::kMostReasons; ++i) {
    all.push_back({fmt::format("reasons.{}.code", i), {fmt::format("reason_{}", i)}});
    all.push_back({fmt::format("reasons.{}.text", i), {fmt::format("reason_{}_text", i)}});
  }
  all.push_back({"version", {"version"}});
  all.push_back({".details", {"details"}});
  if (has_errors) all.push_back({".error", {"error"}});

  std::vector<ValueColumn> columns;
  for (const auto& [place, column] : all) {
    const std::string& name = column.name;
    const auto twins = std::ranges::count(all, name, [](auto& each) { return each.second.name; });
    const bool gives_way = place.starts_with("outputs.") && (twins > 1 || name == id);
    places[place] = columns.size();
    columns.push_back({gives_way ? place : name, column.type});
  }
  return columns;
}

void copy_whole(const JsonValue& value, JsonWriter& json) {
  if (value.is(JsonValue::Kind::Object)) {
    json.begin_object();
    for (const JsonValue& member : value) copy_whole(member, json.key(member.key()));
    json.end_object();
  } else if (value.is(JsonValue::Kind::Array)) {
    json.begin_array();
    for (const JsonValue& element : value) copy_whole(element, json);
    json.end_array();
  } else if (value.is(JsonValue::Kind::String)) {
    json.value(value.text());
  } else {
    json.raw(value.is(JsonValue::Kind::Null) ? "null" : value.text());
  }
}

}  // namespace

AnswerTable::AnswerTable(const decision::Decision& decision, const std::string& path,
                         const TableColumn& id, bool has_errors)
    : columns_(answer_columns(decision, id.name, has_errors, places_)),
      writer_(path, id, columns_) {}

void AnswerTable::add(std::string_view id, const Status& status, std::string_view answer) {
  row_.assign(columns_.size(), {});
  if (!status.ok()) {
    row_[places_.at(".error")] = decision::Value::of_string(status.message);
    return writer_.add_row(id, row_);
  }
  // An id that was seen before gets its first answer, which an older version may have given.
  details_.clear();
  JsonWriter details(details_);
  for (const JsonValue& member : document_.parse(answer)) {
    const std::string_view key = member.key();
    if (key == "id" || (key == "reasons" ? take_reasons(member) : take(key, member))) continue;
    if (details_.empty()) details.begin_object();
    copy_whole(member, details.key(key));
  }
  if (!details_.empty()) {
    details.end_object();
    row_[places_.at(".details")] = decision::Value::of_string(details_);
  }
  writer_.add_row(id, row_);
}

// Each of these returns whether the columns could hold all of the value.
bool AnswerTable::take(std::string_view name, const JsonValue& value) {
  if (value.is(JsonValue::Kind::Object)) return take_members(name, value);
  const auto place = places_.find(name);
  if (place == places_.end()) return false;
  const std::optional<decision::Value> read = value_from_json(value, columns_[place->second].type);
  row_[place->second] = read.value_or(decision::Value());
  return read.has_value();
}

bool AnswerTable::take_members(std::string_view prefix, const JsonValue& object) {
  bool has_all = true;
  for (const JsonValue& member : object)
    has_all &= take(fmt::format("{}.{}", prefix, member.key()), member);
  return has_all;
}

bool AnswerTable::take_reasons(const JsonValue& reasons) {
  bool has_all = true;
  int64_t number = 0;
  for (const JsonValue& reason : reasons)
    has_all &= take(fmt::format("reasons.{}", ++number), reason);
  return has_all;
}

}  // namespace tael
