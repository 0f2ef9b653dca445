#include "server/http/decision_openapi.h"

#include <set>

#include "decision/engine/request.h"
#include "net/url.h"

namespace tael::server::http {
namespace {

using decision::Decision;
using decision::EventType;
using decision::InputField;
using decision::Type;

void write_type(std::vector<std::string_view> names, bool may_be_null, JsonWriter& json) {
  if (may_be_null) names.emplace_back("null");
  if (names.size() == 1)
    json.member("type", names[0]);
  else
    json.key("type").array(names);
}

// Leaves the schema open, with "properties" open within it.
JsonWriter& begin_properties(JsonWriter& json) {
  return json.begin_object().member("type", "object").key("properties").begin_object();
}

void write_result_schema(Type type, bool may_be_null, JsonWriter& json) {
  const std::string_view name = type == Type::Bool     ? "boolean"
                                : type == Type::Number ? "number"
                                                       : "string";
  write_type({name}, may_be_null, json.begin_object());
  if (type == Type::Timestamp) json.member("format", "date-time");
  json.end_object();
}

void write_input_schema(const InputField& field, bool is_required, JsonWriter& json);

// `is_required` takes a member.
template <class Members, class IsRequired>
void write_members(const Members& members, IsRequired is_required, JsonWriter& json) {
  std::vector<std::string_view> required;
  json.key("properties").begin_object();
  for (const InputField& member : members) {
    if (is_required(member)) required.push_back(member.name);
    write_input_schema(member, is_required(member), json.key(member.name));
  }
  json.end_object().key("required").array(required).member("additionalProperties", false);
}

void write_array_schema(const InputField& field, std::span<const int64_t> axes, JsonWriter& json) {
  if (axes.empty()) {
    InputField number = field;
    number.shape = {};
    return write_input_schema(number, !field.optional, json);
  }
  json.begin_object()
      .member("type", "array")
      .member("minItems", axes[0])
      .member("maxItems", axes[0]);
  write_array_schema(field, axes.subspan(1), json.key("items"));
  json.end_object();
}

void write_input_schema(const InputField& field, bool is_required, JsonWriter& json) {
  json.begin_object();
  const auto has_type = [&](std::vector<std::string_view> names) {
    write_type(std::move(names), !is_required, json);
  };
  if (field.is_array()) {
    const int64_t flat[] = {field.shape.elements()};
    write_array_schema(field, {field.shape.begin(), field.shape.end()},
                       json.key("anyOf").begin_array());
    if (field.shape.rank() > 1) write_array_schema(field, flat, json);
    if (!is_required) json.raw(R"({"type":"null"})");
    json.end_array();
  } else if (field.type == Type::Number) {
    has_type({field.whole ? "integer" : "number"});
    if (field.least) json.member("minimum", *field.least);
    if (field.most) json.member("maximum", *field.most);
  } else if (field.type == Type::String && field.choices.empty()) {
    has_type({"string"});
    json.member("maxLength", field.most_bytes);
  } else if (field.type == Type::String) {
    has_type({"string"});
    json.key("enum").begin_array();
    for (const std::string& choice : field.choices) json.value(choice);
    if (!is_required) json.raw("null");
    json.end_array();
  } else if (field.type == Type::List) {
    has_type({"array"});
    json.member("maxItems", field.most_items);
    write_input_schema(field.parts[0], !field.parts[0].optional, json.key("items"));
  } else if (field.type == Type::Object) {
    has_type({"object"});
    write_members(field.parts, [](const InputField& member) { return !member.optional; }, json);
  } else if (field.type == Type::Timestamp) {
    has_type({"string", "number"});
    json.member("description", "RFC 3339, a date, or Unix seconds");
  } else {
    has_type({field.type == Type::Bool ? "boolean" : "string"});
    if (field.type == Type::Duration) json.member("description", "A length of time, such as 15d");
  }
  json.end_object();
}

void write_request_schema(const EventType& event_type, EventType::Purpose purpose,
                          JsonWriter& json) {
  begin_properties(json).key("id").begin_object().member("type", "string").member("minLength", 1);
  json.member("maxLength", decision::RequestBody::kLongestId).end_object();
  std::vector<std::reference_wrapper<const InputField>> inputs;
  for (const InputField* field : event_type.outermost()) inputs.emplace_back(*field);
  const auto is_required = [&](const InputField& input) {
    if (input.type != Type::Object) return event_type.needs(input, purpose);
    return std::ranges::any_of(event_type.fields, [&](const InputField& field) {
      return field.owner && &event_type.objects[*field.owner] == &input &&
             event_type.needs(field, purpose);
    });
  };
  write_members(inputs, is_required, json.key("inputs").begin_object().member("type", "object"));
  json.end_object();
  if (purpose == EventType::Purpose::Decision) {
    for (const char* limit : {"deadline_ms", "max_age_ms"})
      json.key(limit).raw(R"({"type":"number","minimum":0})");
  }
  json.end_object().key("required").raw(R"(["inputs"])");
  json.member("additionalProperties", false).end_object();
}

template <class Texts>
void write_enum_schema(const Texts& texts, JsonWriter& json) {
  json.begin_object().member("type", "string");
  if (!texts.empty()) json.key("enum").array(texts);
  json.end_object();
}

std::set<std::string> possible_outcomes(const Decision& decision) {
  std::set<std::string> outcomes = {decision.otherwise.outcome};
  for (const decision::Rule& rule : decision.rules) outcomes.insert(rule.outcome);
  for (const std::vector<decision::Remedy>& remedies : decision.service.remedies) {
    for (const decision::Remedy& remedy : remedies) outcomes.insert(remedy.outcome);
  }
  outcomes.erase("");
  return outcomes;
}

void write_outputs_schema(const Decision& decision, JsonWriter& json) {
  begin_properties(json);
  for (const decision::DecisionOutput& output : decision.outputs)
    write_result_schema(output.value.type(), true, json.key(output.name));
  json.end_object().end_object();
}

void write_portfolio_schema(const decision::Portfolio& portfolio, JsonWriter& json) {
  begin_properties(begin_properties(json).key("weights"));
  for (const auto& asset : portfolio.assets)
    write_result_schema(Type::Number, false, json.key(asset.name));
  json.end_object().end_object().key("bound").raw(R"({"type":"array","items":{"type":"string"}})");
  write_result_schema(Type::Number, false, json.key("moved"));
  json.end_object().end_object();
}

void write_answer_schema(const Decision& decision, JsonWriter& json) {
  begin_properties(json);
  for (const char* text : {"id", "version"})
    write_result_schema(Type::String, false, json.key(text));
  write_enum_schema(possible_outcomes(decision), json.key("outcome"));
  begin_properties(json.key("scores"));
  for (const decision::DecisionModel& model : decision.models) {
    begin_properties(json.key(model.name));
    for (const auto& variable : model.variables)
      write_result_schema(variable.type, false, json.key(variable.name));
    json.end_object().end_object();
  }
  json.end_object().end_object();
  if (decision.portfolio) write_portfolio_schema(*decision.portfolio, json.key("portfolio"));

  std::vector<std::string_view> codes;
  for (const decision::ReasonCode& reason : decision.reasons) codes.push_back(reason.code);
  json.key("reasons").begin_object().member("type", "array");
  json.member("maxItems", decision::kMostReasons);
  write_enum_schema(codes, begin_properties(json.key("items")).key("code"));
  write_result_schema(Type::String, false, json.key("text"));
  json.end_object().key("required").raw(R"(["code","text"])").end_object().end_object();

  constexpr std::string_view kOutputs = R"({"$ref":"#/components/schemas/Outputs"})";
  json.key("outputs").raw(kOutputs);
  begin_properties(json.key("counter_offers"));
  for (const decision::CounterOffer& offer : decision.counter_offers) {
    write_result_schema(Type::Number, false, begin_properties(json.key(offer.name)).key("value"));
    json.key("outputs").raw(kOutputs).end_object().key("required").raw(R"(["value"])").end_object();
  }
  json.end_object().end_object();

  write_enum_schema(decision::kCauseNames, begin_properties(json.key("fallback")).key("cause"));
  write_enum_schema(decision::Remedy::kNames, json.key("used"));
  write_result_schema(Type::String, false, json.key("detail"));
  write_result_schema(Type::Number, false, json.key("age"));
  json.end_object().end_object();
  json.key("notes").raw(R"({"type":"object","additionalProperties":{"type":"string"}})");
  write_result_schema(Type::Bool, false, json.key("dry_run"));
  json.end_object().key("required").raw(R"(["id","outcome","scores","reasons","version"])");
  json.end_object();
}

void write_body(std::string_view schema, JsonWriter& json) {
  json.key("content").begin_object().key("application/json").begin_object().key("schema");
  json.begin_object().member("$ref", fmt::format("#/components/schemas/{}", schema)).end_object();
  json.end_object().end_object().end_object();
}

struct Operation {
  std::string path;
  std::string id;
  std::string summary;
  std::string request;  // These two name schemas.
  std::string reply;
};

void write_path(const Operation& operation, JsonWriter& json) {
  json.key(operation.path).begin_object().key("post").begin_object();
  json.member("operationId", operation.id).member("summary", operation.summary);
  write_body(operation.request, json.key("requestBody").begin_object().member("required", true));
  json.key("responses").begin_object();
  write_body(operation.reply, json.key("200").begin_object().member("description", "Success"));
  write_body("Error", json.key("default").begin_object().member("description", "Failure"));
  json.end_object().end_object().end_object();
}

}  // namespace

std::string describe_as_openapi(const Decision& decision) {
  const std::vector<EventType>& event_types = decision.features.event_types;
  // The names of events may hold what those of schemas may not, so these go by number.
  const auto event_schema = [](size_t index) { return fmt::format("Event{}", index); };
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("openapi", "3.1.0").key("info").begin_object();
  json.member("title", decision.name).member("version", decision.version).end_object();
  json.key("security").raw(R"([{"key":[]},{}])").key("paths").begin_object();
  const std::string path = "/v1/decisions/" + net::percent_encode(decision.name);
  write_path({path, "decide", "Make a decision, and record it", "Request", "Answer"}, json);
  write_path(
      {path + "/dry-run", "dryRun", "Try a decision, and change nothing", "Request", "Answer"},
      json);
  for (size_t i = 1; i < event_types.size(); ++i) {
    write_path({"/v1/events/" + net::percent_encode(event_types[i].name), "add" + event_schema(i),
                fmt::format("Add an event of '{}' to the windows", event_types[i].name),
                event_schema(i), "Added"},
               json);
  }
  json.end_object().key("components").begin_object();
  json.key("securitySchemes").raw(R"({"key":{"type":"http","scheme":"bearer"}})");
  json.key("schemas").begin_object();
  write_request_schema(event_types[0], EventType::Purpose::Decision, json.key("Request"));
  write_answer_schema(decision, json.key("Answer"));
  write_outputs_schema(decision, json.key("Outputs"));
  for (size_t i = 1; i < event_types.size(); ++i)
    write_request_schema(event_types[i], EventType::Purpose::Event, json.key(event_schema(i)));
  if (event_types.size() > 1) {
    json.key("Added").raw(
        R"({"type":"object","required":["id","added"],"properties":{"id":{"type":"string"},)"
        R"("added":{"type":"boolean"},"too_late_for":{"type":"array","items":{"type":"string"}}}})");
  }
  json.key("Error").raw(
      R"({"type":"object","required":["error"],"properties":{"error":{"type":"string"}}})");
  json.end_object().end_object().end_object();
  return text;
}

}  // namespace tael::server::http
