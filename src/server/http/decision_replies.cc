#include "server/http/decision_replies.h"

namespace tael::server::http {
namespace {

void write_input(const decision::InputField& field, JsonWriter& json) {
  json.begin_object().member("type", field.whole ? "integer" : type_name(field.type));
  json.member("optional", field.optional);
  if (field.is_array()) json.key("shape").array(field.shape);
  if (!field.choices.empty()) json.key("one_of").array(field.choices);
  if (field.type == decision::Type::List) write_input(field.parts[0], json.key("of"));
  if (field.type == decision::Type::Object) {
    json.key("of").begin_object();
    for (const decision::InputField& part : field.parts) write_input(part, json.key(part.name));
    json.end_object();
  }
  json.end_object();
}

}  // namespace

int decision_status(Status::Code code) {
  return code == Status::AlreadyExists ? 409 : http_status(code);
}

DecisionService::Replied reply_later(Exchange& exchange) {
  return [&exchange, wake = exchange.wait_for_status()](decision::Reply reply) {
    exchange.reply.body = std::move(reply.answer);
    exchange.fail(reply.status);
    exchange.reply.status = decision_status(reply.status.code);
    wake({});
  };
}

decision::Author author_of(const Exchange& exchange) {
  const service::ApiKey* key = exchange.frontend.key_of(exchange.request.headers);
  if (key == nullptr) return {"localhost"};
  return {key->name, key->digest.substr(0, 12)};
}

void write_deployment(const decision::Deployment& deployment, JsonWriter& json) {
  deployment.describe(json.begin_object());
  json.key("inputs").begin_object();
  for (const decision::InputField& field : deployment.live->decision().features.requests().fields)
    write_input(field, json.key(field.name));
  json.end_object().end_object();
}

}  // namespace tael::server::http
