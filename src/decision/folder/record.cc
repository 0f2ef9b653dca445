#include "decision/folder/record.h"

#include <algorithm>
#include <cmath>

namespace tael::decision {
namespace {

Value in_seconds(int64_t micros) { return Value::of_number(static_cast<double>(micros) / 1e6); }

int64_t micros_in(const JsonValue& seconds) {
  return std::llround(seconds.to_number<double>().value_or(0) * 1e6);
}

// An object with a member for each item that is wanted, or nothing at all if none is.
template <class Items, class Wanted, class Write>
void write_if_any(std::string_view key, const Items& items, JsonWriter& json, Wanted is_wanted,
                  Write write) {
  if (std::ranges::none_of(items, is_wanted)) return;
  json.key(key).begin_object();
  for (const auto& item : items) {
    if (!is_wanted(item)) continue;
    json.key(item.name);
    write(item);
  }
  json.end_object();
}

void write_scores(const Evaluator& evaluator, JsonWriter& json) {
  const std::vector<Value>& values = evaluator.frame().values;
  json.key("scores").begin_object();
  for (const DecisionModel& model : evaluator.decision().models) {
    write_if_any(
        model.name, model.variables, json,
        [&](const auto& variable) { return values[variable.slot].is_present(); },
        [&](const auto& variable) { write_value(values[variable.slot], json); });
  }
  json.end_object();
}

void write_fallback(const Verdict& verdict, JsonWriter& json) {
  json.key("fallback").begin_object().member("cause", cause_name(verdict.failure->cause));
  json.member("used", remedy_name(verdict.remedy)).member("detail", verdict.failure->detail);
  if (verdict.remedy == Remedy::Kind::CachedScore)
    write_value(in_seconds(verdict.cached_age), json.key("age"));
  json.end_object();
}

void write_notes(const Evaluator& evaluator, std::span<const std::string_view> unknown,
                 JsonWriter& json) {
  struct Note {
    std::string_view name;
    std::string_view text;
  };
  std::vector<Note> notes;
  for (const FeatureSet::Feature& feature : evaluator.decision().features.listed) {
    const Flaw flaw = evaluator.frame().origins[feature.slot].flaw;
    if (flaw != Flaw::None) notes.push_back({feature.name, flaw_name(flaw)});
  }
  for (const std::string_view name : unknown) {
    if (std::ranges::count(notes, name, &Note::name) == 0) notes.push_back({name, "unknown"});
  }
  write_if_any(
      "notes", notes, json, [](const Note& /*note*/) { return true; },
      [&](const Note& note) { json.value(note.text); });
}

void write_outputs(const Decision& decision, std::span<const std::optional<Value>> values,
                   JsonWriter& json) {
  const auto value_of = [&](const DecisionOutput& output) -> const std::optional<Value>& {
    return values[&output - decision.outputs.data()];
  };
  write_if_any(
      "outputs", decision.outputs, json,
      [&](const DecisionOutput& output) { return value_of(output).has_value(); },
      [&](const DecisionOutput& output) { write_value(*value_of(output), json); });
}

void write_counter_offers(const Decision& decision, const Verdict& verdict, JsonWriter& json) {
  if (verdict.offers.empty()) return;
  json.key("counter_offers").begin_object();
  for (const Verdict::Offer& offer : verdict.offers) {
    json.key(offer.search->name).begin_object();
    write_value(Value::of_number(offer.value), json.key("value"));
    write_outputs(decision, offer.outputs, json);
    json.end_object();
  }
  json.end_object();
}

void write_answer_members(const Evaluator& evaluator, std::string_view id, JsonWriter& json) {
  const Decision& decision = evaluator.decision();
  const Verdict& verdict = evaluator.verdict();
  const std::vector<Value>& values = evaluator.frame().values;
  json.member("id", id).member("outcome", verdict.outcome);
  write_scores(evaluator, json);
  if (decision.portfolio) decision.portfolio->write(values, json);
  json.key("reasons").begin_array();
  for (const Reason& reason : verdict.reasons) {
    const ReasonCode& code = decision.reasons[reason.code];
    json.begin_object().member("code", code.code).member("text", code.text).end_object();
  }
  json.end_array();
  write_outputs(decision, verdict.outputs, json);
  write_counter_offers(decision, verdict, json);
  json.member("version", decision.version);
  if (verdict.failure) write_fallback(verdict, json);
  write_notes(evaluator, verdict.unknown, json);
}

void write_feature_members(const Evaluator& evaluator, JsonWriter& json) {
  const Frame& frame = evaluator.frame();
  const auto& features = evaluator.decision().features.listed;
  json.member("time", format_timestamp(frame.time)).key("features").begin_object();
  for (const auto& feature : features)
    write_value(frame.values[feature.slot], json.key(feature.name));
  json.end_object();
  write_if_any(
      "ages", features, json,
      [&](const auto& feature) { return frame.origins[feature.slot].age.has_value(); },
      [&](const auto& feature) {
        write_value(in_seconds(*frame.origins[feature.slot].age), json);
      });
  write_if_any(
      "unavailable", features, json,
      [&](const auto& feature) { return frame.values[feature.slot].is_unavailable(); },
      [&](const auto& /*feature*/) { json.value(true); });
}

void write_workings(const Evaluator& evaluator, JsonWriter& json) {
  const Decision& decision = evaluator.decision();
  const Verdict& verdict = evaluator.verdict();
  const auto part_of = [&](const DecisionModel& model) -> const Verdict::ModelPart& {
    return verdict.models[&model - decision.models.data()];
  };
  write_if_any(
      "chosen", decision.models, json,
      [&](const DecisionModel& model) { return model.files.size() > 1 && part_of(model).file; },
      [&](const DecisionModel& model) { json.value(model.files[*part_of(model).file].file); });
  if (!decision.device.empty()) json.member("device", decision.device);
  json.key("rules").begin_array();
  for (const int32_t rule : verdict.fired) json.value(decision.rules[rule].name);
  json.end_array();
  write_if_any(
      "attributions", decision.models, json,
      [&](const DecisionModel& model) { return !part_of(model).method.empty(); },
      [&](const DecisionModel& model) {
        json.begin_object().member("method", part_of(model).method).key("totals").begin_object();
        for (const Reason& total : part_of(model).totals)
          write_value(Value::of_number(total.weight), json.key(decision.reasons[total.code].code));
        json.end_object().end_object();
      });
}

// Unlike find(), it tells a null from what is not there.
const JsonValue* member_of(const JsonValue& record, std::string_view section,
                           std::string_view key) {
  if (const JsonValue* object = record.find(section);
      object && object->is(JsonValue::Kind::Object)) {
    for (const JsonValue& member : *object) {
      if (member.key() == key) return &member;
    }
  }
  return nullptr;
}

}  // namespace

void write_answer(const Evaluator& evaluator, std::string_view id, std::string& text) {
  JsonWriter json(text);
  write_answer_members(evaluator, id, json.begin_object());
  json.end_object();
}

size_t write_record(const Evaluator& evaluator, const RecordHeading& heading, std::string& text) {
  const size_t start = text.size();
  JsonWriter json(text);
  write_answer_members(evaluator, heading.id, json.begin_object());
  const size_t answer_size = text.size() - start;
  json.member("decision", evaluator.decision().name).member("tenant", heading.tenant);
  if (!heading.trace_id.empty()) json.member("trace_id", heading.trace_id);
  evaluator.decision().features.requests().write(evaluator.frame(), json.key("inputs"));
  write_feature_members(evaluator, json);
  write_workings(evaluator, json);
  if (heading.lists.revision > 0) {
    json.key("lists").begin_object().member("revision", heading.lists.revision);
    json.member("at", format_timestamp(heading.lists.time)).end_object();
  }
  if (!heading.release.empty()) json.member("release", heading.release);
  json.end_object();
  return answer_size;
}

void write_features(const Evaluator& evaluator, std::string& text) {
  JsonWriter json(text);
  write_notes(evaluator, {}, json.begin_object());
  write_feature_members(evaluator, json);
  json.end_object();
}

std::string answer_in(std::string_view record, size_t answer_size) {
  return std::string(record.substr(0, answer_size)) + '}';
}

ListMoment list_moment_in(const JsonValue& record) {
  const JsonValue* lists = record.find("lists");
  if (lists == nullptr) return {};
  const std::optional<int64_t> time = parse_timestamp(lists->require("at", "its lists").text());
  check_model(time.has_value(), "the record's lists are damaged");
  return {lists->require("revision", "its lists").as_integer("their revision"), *time};
}

void restore_inputs(const JsonValue& record, Evaluator& evaluator) {
  evaluator.read_inputs(
      Inputs::of(record.require("inputs", "the record")), 0, [](std::string_view) { return true; },
      EventType::Purpose::Replay);
}

std::vector<std::string> restore_features(const JsonValue& record, Evaluator& evaluator) {
  Frame& frame = evaluator.frame();
  const auto time = value_from_json(record.require("time", "the record"), Type::Timestamp);
  check_model(time.has_value(), "the record's time is damaged");
  frame.time = time->micros();
  std::vector<std::string> lacking;
  for (const FeatureSet::Feature& feature : evaluator.decision().features.listed) {
    if (feature.is_derived) continue;
    const JsonValue* json = member_of(record, "features", feature.name);
    const std::optional<Value> value = json ? value_from_json(*json, feature.type) : std::nullopt;
    Origin& origin = frame.origins[feature.slot] = {};
    if (const JsonValue* note = member_of(record, "notes", feature.name))
      origin.flaw = parse_flaw(note->text()).value_or(Flaw::None);
    if (const JsonValue* age = member_of(record, "ages", feature.name))
      origin.age = micros_in(*age);
    if (!value) {
      lacking.push_back(feature.name);
      origin.flaw = Flaw::Unreachable;
    }
    const bool is_available = value && member_of(record, "unavailable", feature.name) == nullptr;
    frame.values[feature.slot] = is_available ? frame.keep(*value) : Value::unavailable();
  }
  evaluator.finish(Stage::Lookups);
  evaluator.finish(Stage::Windows);
  return lacking;
}

const Verdict& decide_again(const JsonValue& record, Evaluator& evaluator) {
  restore_inputs(record, evaluator);
  restore_features(record, evaluator);

  // What befell the server cannot be computed, so it is taken from the record.
  std::optional<Failure> failure;
  std::optional<CachedScore> cached;
  if (const JsonValue* fallback = record.find("fallback")) {
    for (const Cause cause : {Cause::Overload, Cause::StoreError}) {
      if (fallback->require("cause", "the fallback").text() == cause_name(cause))
        failure = {cause, std::string(fallback->require("detail", "the fallback").text())};
    }
    if (const JsonValue* age = fallback->find("age")) cached = {&record, micros_in(*age)};
  }
  return evaluator.decide(std::move(failure), [&] { return cached; });
}

std::string outputs_after_review(const JsonValue& record, std::string_view outcome,
                                 Evaluator& evaluator) {
  restore_inputs(record, evaluator);
  restore_features(record, evaluator);
  const std::vector<std::optional<Value>> values = evaluator.outputs_for(outcome, record);
  std::string text;
  if (std::ranges::none_of(values, &std::optional<Value>::has_value)) return text;
  JsonWriter json(text);
  json.begin_object();
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]) write_value(*values[i], json.key(evaluator.decision().outputs[i].name));
  }
  json.end_object();
  return text;
}

}  // namespace tael::decision
