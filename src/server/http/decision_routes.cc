#include "server/http/decision_openapi.h"
#include "server/http/decision_replies.h"
#include "server/http/routes.h"

namespace tael::server::http {
namespace {

void make_decision(Exchange& exchange) {
  DecisionService& decisions = decisions_of(exchange);
  const Caller caller = with_terms(exchange.caller, exchange.request.headers);
  decisions.decide(exchange.path.name, caller, exchange.request.body, reply_later(exchange));
}

void write_answers(const std::vector<DecisionService::BatchItem>& items, JsonWriter& json) {
  json.begin_object().key("answers").begin_array();
  for (const auto& [id, reply] : items) {
    if (reply.status.ok()) {
      json.raw(reply.answer);
      continue;
    }
    json.begin_object();
    if (!id.empty()) json.member("id", id);
    json.member("error", reply.status.message).member("status", decision_status(reply.status.code));
    json.end_object();
  }
  json.end_array().end_object();
}

void make_decisions(Exchange& exchange) {
  DecisionService& decisions = decisions_of(exchange);
  const Caller caller = with_terms(exchange.caller, exchange.request.headers);
  decisions.decide_batch(
      exchange.path.name, caller, exchange.request.body,
      [replied = reply_later(exchange)](const Status& status, const auto& items) {
        decision::Reply reply{status};
        JsonWriter json(reply.answer);
        write_answers(items, json);
        replied(std::move(reply));
      });
}

// Look-ups and windows are the customer's data, so only a caller who may read the log sees them.
void try_decision(Exchange& exchange) {
  DecisionService& decisions = decisions_of(exchange);
  int tenant = 0;
  const Status may_audit =
      exchange.frontend.authorize(exchange.request.headers, exchange.peer, Right::Audit, tenant);
  decisions.dry_run(exchange.path.name, with_terms(exchange.caller, exchange.request.headers),
                    exchange.request.body, {exchange.path.version, may_audit.ok()},
                    reply_later(exchange));
}

void add_event(Exchange& exchange) {
  DecisionService& decisions = decisions_of(exchange);
  decisions.add_event(exchange.path.name, exchange.caller, exchange.request.body,
                      reply_later(exchange));
}

// A key follows up its own tenant's cases, unless it may also administer.
template <decision::EntryKind kKind>
void follow_up(Exchange& exchange) {
  DecisionService& decisions = decisions_of(exchange);
  decision::FollowUpMessage message =
      decision::FollowUpMessage::parse(kKind, exchange.parse_json(exchange.request.body));
  const std::string& own = exchange.service.access.tenancy.tenants[exchange.caller.tenant].name;
  if (!message.tenant.empty() && message.tenant != own && !exchange.acts_for_all_tenants())
    return exchange.fail(
        {Status::Forbidden, "only a key with the right 'admin' may name another tenant"});
  const service::ApiKey* key = exchange.frontend.key_of(exchange.request.headers);
  if (auto* review = std::get_if<decision::Review>(&message.says);
      review != nullptr && key != nullptr)
    review->key = key->name;
  decisions.follow_up(exchange.path.name, exchange.caller, std::move(message),
                      reply_later(exchange));
}

void describe_decision_api(Exchange& exchange) {
  exchange.reply.body = describe_as_openapi(
      decisions_of(exchange).engine().find(exchange.path.name)->live->decision());
}

constexpr Route kDecisionRoutes[] = {
    {"POST", "/v1/decisions/{name}", Right::Score, make_decision, "Make a decision, and record it",
     "DecisionRequest", "Decision"},
    {"POST", "/v1/decisions/{name}/batch", Right::Score, make_decisions,
     "Make several decisions, of which one may fail alone", "DecisionBatch", "Answers"},
    {"POST", "/v1/decisions/{name}[/versions/{version}]/dry-run", Right::Score, try_decision,
     "Try a decision: nothing is recorded, and no window counts it", "DecisionRequest", "Decision"},
    {"GET", "/v1/decisions/{name}/openapi.json", Right::Read, describe_decision_api,
     "An OpenAPI description with this decision's own types", "", "Object"},
    {"POST", "/v1/events/{name}", Right::Score, add_event,
     "Add an event that needs no decision to the windows", "DecisionRequest", "Object"},
    {"POST", "/v1/reviews/{name}", Right::Review, follow_up<decision::EntryKind::Review>,
     "Settle a referral, or override a decision", "Review", "Object"},
    {"POST", "/v1/outcomes/{name}", Right::Outcome, follow_up<decision::EntryKind::Outcome>,
     "Record how a case turned out", "Outcome", "Object"},
};

}  // namespace

std::span<const Route> decision_routes() { return kDecisionRoutes; }

}  // namespace tael::server::http
