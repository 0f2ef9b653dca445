// The methods of decisions.proto. They translate to and from the JSON of the HTTP routes, so that a
// request is the same request, with the same id, whichever way it comes.

#include <cmath>

#include "server/grpc/decisions.pb.h"
#include "server/grpc/rpc.h"
#include "service/decision_service.h"

namespace tael::server::grpc {
namespace {

using google::protobuf::Struct;
using StructValue = google::protobuf::Value;

void write_struct(const Struct& object, JsonWriter& json);

void write_struct_value(const StructValue& value, JsonWriter& json) {
  switch (value.kind_case()) {
    case StructValue::kNumberValue: json.value(value.number_value()); break;
    case StructValue::kStringValue: json.value(value.string_value()); break;
    case StructValue::kBoolValue: json.value(value.bool_value()); break;
    case StructValue::kStructValue: write_struct(value.struct_value(), json); break;
    case StructValue::kListValue:
      json.begin_array();
      for (const StructValue& element : value.list_value().values())
        write_struct_value(element, json);
      json.end_array();
      break;
    default: json.raw("null");
  }
}

void write_struct(const Struct& object, JsonWriter& json) {
  json.begin_object();
  for (const auto& [name, value] : object.fields()) write_struct_value(value, json.key(name));
  json.end_object();
}

std::string as_json(const v1::Request& request) {
  std::string text;
  JsonWriter json(text);
  json.begin_object();
  if (!request.id().empty()) json.member("id", request.id());
  write_struct(request.inputs(), json.key("inputs"));
  if (request.has_deadline_ms()) json.member("deadline_ms", request.deadline_ms());
  if (request.has_max_age_ms()) json.member("max_age_ms", request.max_age_ms());
  json.end_object();
  return text;
}

void read_struct(const JsonValue& json, Struct& object);

void read_struct_value(const JsonValue& json, StructValue& value) {
  switch (json.kind()) {
    case JsonValue::Kind::Null: return value.set_null_value({});
    case JsonValue::Kind::Bool: return value.set_bool_value(json.text() == "true");
    case JsonValue::Kind::Number:
      return value.set_number_value(json.to_number<double>().value_or(NAN));
    case JsonValue::Kind::String: return value.set_string_value(std::string(json.text()));
    case JsonValue::Kind::Object: return read_struct(json, *value.mutable_struct_value());
    case JsonValue::Kind::Array:
      google::protobuf::ListValue& list = *value.mutable_list_value();
      for (const JsonValue& element : json) read_struct_value(element, *list.add_values());
  }
}

void add_member(const JsonValue& member, Struct& object) {
  read_struct_value(member, (*object.mutable_fields())[std::string(member.key())]);
}

void read_struct(const JsonValue& json, Struct& object) {
  for (const JsonValue& member : json) add_member(member, object);
}

const JsonValue& parse_answer(std::string_view text) {
  thread_local JsonDocument document;
  return document.parse(text);
}

void encode_answer(Rpc& rpc, const std::string& /*id*/, const decision::Reply& reply) {
  rpc.outcome = reply.status;
  if (!reply.status.ok()) return;
  v1::Answer answer;
  for (const JsonValue& member : parse_answer(reply.answer)) {
    if (member.key() == "id") {
      answer.set_id(std::string(member.text()));
    } else if (member.key() == "outcome") {
      answer.set_outcome(std::string(member.text()));
    } else if (member.key() == "version") {
      answer.set_version(std::string(member.text()));
    } else if (member.key() == "scores") {
      read_struct(member, *answer.mutable_scores());
    } else if (member.key() == "outputs") {
      read_struct(member, *answer.mutable_outputs());
    } else if (member.key() == "reasons") {
      for (const JsonValue& given : member) {
        v1::Answer::Reason& reason = *answer.add_reasons();
        reason.set_code(std::string(given.require("code", "a reason").text()));
        reason.set_text(std::string(given.require("text", "a reason").text()));
      }
    } else {
      add_member(member, *answer.mutable_details());
    }
  }
  answer.SerializeToString(&rpc.reply);
}

void encode_streamed_answer(Rpc& rpc, const std::string& id, const decision::Reply& reply) {
  if (reply.status.ok()) return encode_answer(rpc, id, reply);
  v1::Answer answer;
  answer.set_id(id);
  answer.mutable_error()->set_code(grpc_status(reply.status.code));
  answer.mutable_error()->set_message(reply.status.message);
  answer.SerializeToString(&rpc.reply);
}

void encode_receipt(Rpc& rpc, const std::string& /*id*/, const decision::Reply& reply) {
  rpc.outcome = reply.status;
  if (!reply.status.ok()) return;
  const JsonValue& json = parse_answer(reply.answer);
  v1::EventReceipt receipt;
  receipt.set_id(std::string(json.require("id", "a receipt").text()));
  receipt.set_added(json.require("added", "a receipt").as_bool("'added'"));
  for (const std::string& window : reply.too_late_for) receipt.add_too_late_for(window);
  receipt.SerializeToString(&rpc.reply);
}

template <auto kAsk, auto kEncode>
void ask_decisions(Rpc& rpc) {
  struct Asked {
    std::string id;
    std::string body;
    decision::Reply reply;
  };
  DecisionService& decisions = rpc.service.require_decisions();
  const auto request = parse_request<v1::Request>(rpc.request);
  const Caller caller = with_terms(rpc.caller, *rpc.headers);
  const auto asked = std::make_shared<Asked>(Asked{request.id(), as_json(request)});
  rpc.next_step = [asked](Rpc& done) { kEncode(done, asked->id, asked->reply); };
  (decisions.*kAsk)(request.name(), caller, asked->body, [&rpc, asked](decision::Reply reply) {
    asked->reply = std::move(reply);
    rpc.on_done();
  });
}

constexpr Method kDecisionMethods[] = {
    {"/tael.v1.Decisions/Decide", Right::Score,
     ask_decisions<&DecisionService::decide, encode_answer>},
    {"/tael.v1.Decisions/DecideStream", Right::Score,
     ask_decisions<&DecisionService::decide, encode_streamed_answer>, Method::Stream},
    {"/tael.v1.Decisions/AddEvent", Right::Score,
     ask_decisions<&DecisionService::add_event, encode_receipt>},
};

}  // namespace

std::span<const Method> decision_methods() { return kDecisionMethods; }

}  // namespace tael::server::grpc
