#include "server/http/routes.h"
#include "service/decision_service.h"

namespace tael::server::http {
namespace {

using decision::Deployment;

DecisionService& decisions_of(const Exchange& exchange) {
  if (exchange.service.decisions == nullptr)
    tael::fail(ErrorCode::NotFound, "this server was given no decision folder");
  return *exchange.service.decisions;
}

// The connection leaves the reply alone until it is woken, so any thread may write it.
DecisionService::Replied reply_later(Exchange& exchange) {
  return [&exchange, wake = exchange.wait_for_status()](decision::Reply reply) {
    exchange.reply.body = std::move(reply.answer);
    exchange.fail(reply.status);
    if (reply.status.code == Status::AlreadyExists) exchange.reply.status = 409;
    wake({});
  };
}

void make_decision(Exchange& exchange) {
  DecisionService& decisions = decisions_of(exchange);
  const Caller caller = with_terms(exchange.caller, exchange.request.headers);
  decisions.decide(exchange.path.name, caller, exchange.request.body, reply_later(exchange));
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
  decisions.follow_up(exchange.path.name, exchange.caller, std::move(message),
                      reply_later(exchange));
}

void write_deployment(const Deployment& deployment, JsonWriter& json) {
  deployment.describe(json.begin_object());
  json.key("inputs").begin_object();
  for (const decision::InputField& field : deployment.live->decision().features.requests().fields) {
    json.key(field.name)
        .begin_object()
        .member("type", field.whole ? "integer" : type_name(field.type));
    json.member("optional", field.optional);
    if (field.is_array()) json.key("shape").array(field.shape);
    if (!field.choices.empty()) json.key("one_of").array(field.choices);
    json.end_object();
  }
  json.end_object().end_object();
}

void describe_decision(Exchange& exchange) {
  JsonWriter json = exchange.json_reply();
  write_deployment(*decisions_of(exchange).engine().find(exchange.path.name), json);
}

void list_decisions(Exchange& exchange) {
  JsonWriter json = exchange.json_reply();
  json.begin_array();
  if (exchange.service.decisions != nullptr) {
    for (const auto& deployment : exchange.service.decisions->engine().deployments())
      write_deployment(*deployment, json);
  }
  json.end_array();
}

struct ChangeOrder {
  std::string version;
  decision::Role role = decision::Role::Live;
  double share = 0;
};

// A misspelt member must not turn a trial into a release.
ChangeOrder read_order(Exchange& exchange, std::initializer_list<std::string_view> known) {
  ChangeOrder order;
  if (exchange.request.body.empty()) return order;
  for (const JsonValue& member :
       exchange.parse_json(exchange.request.body).as_object("the request")) {
    if (std::ranges::count(known, member.key()) == 0)
      tael::fail(ErrorCode::InvalidArgument, "this route takes no '{}'", member.key());
    if (member.key() == "version") {
      order.version = member.as_string("'version'");
      if (order.version.empty()) tael::fail(ErrorCode::InvalidArgument, "'version' is empty");
    } else if (member.key() == "share") {
      order.share = member.to_number<double>().value_or(-1);
    } else if (const std::string_view role = member.as_string("'as'"); role != "live") {
      if (role != "canary" && role != "shadow")
        tael::fail(ErrorCode::InvalidArgument, "'as' is live, canary or shadow");
      order.role = role == "canary" ? decision::Role::Canary : decision::Role::Shadow;
    }
  }
  if (order.share != 0 && order.role != decision::Role::Canary)
    tael::fail(ErrorCode::InvalidArgument, R"(a share goes with "as": "canary")");
  return order;
}

void change_later(Exchange& exchange,
                  std::function<void(decision::DecisionEngine&, Deployment&)> edit) {
  DecisionService& decisions = decisions_of(exchange);
  decisions.administer([&decisions, name = exchange.path.name, edit = std::move(edit),
                        replied = reply_later(exchange)] {
    decision::Reply reply;
    reply.status = attempt([&] {
      decision::DecisionEngine& engine = decisions.engine();
      const auto changed =
          engine.change(name, [&](Deployment& deployment) { edit(engine, deployment); });
      decisions.announce(*changed);
      JsonWriter json(reply.answer);
      write_deployment(*changed, json);
    });
    replied(std::move(reply));
  });
}

void load_version(Exchange& exchange) {
  change_later(exchange, [order = read_order(exchange, {"version", "as", "share"})](
                             decision::DecisionEngine& engine, Deployment& deployment) {
    const bool is_from_folder = order.version.empty();
    const Deployment::VersionPtr version = is_from_folder
                                               ? engine.load(deployment, deployment.folder)
                                               : engine.load_kept(deployment, order.version);
    deployment.place(version, order.role, order.share);
    if (is_from_folder) deployment.folder_version = version->hash();
  });
}

void promote_version(Exchange& exchange) {
  change_later(exchange, [order = read_order(exchange, {"version"})](decision::DecisionEngine&,
                                                                     Deployment& deployment) {
    deployment.promote(order.version);
  });
}

void withdraw_version(Exchange& exchange) {
  change_later(exchange, [order = read_order(exchange, {"version"})](decision::DecisionEngine&,
                                                                     Deployment& deployment) {
    deployment.withdraw(order.version);
  });
}

void roll_back_version(Exchange& exchange) {
  read_order(exchange, {});
  change_later(exchange,
               [](decision::DecisionEngine&, Deployment& deployment) { deployment.roll_back(); });
}

constexpr Route kDecisionRoutes[] = {
    {"POST", "/v1/decisions/{name}", Right::Score, make_decision, "Make a decision, and record it",
     "DecisionRequest", "Decision"},
    {"POST", "/v1/events/{name}", Right::Score, add_event,
     "Add an event that needs no decision to the windows", "DecisionRequest", "Object"},
    {"POST", "/v1/reviews/{name}", Right::Review, follow_up<decision::EntryKind::Review>,
     "Settle a referral, or override a decision", "Review", "Object"},
    {"POST", "/v1/outcomes/{name}", Right::Outcome, follow_up<decision::EntryKind::Outcome>,
     "Record how a case turned out", "Outcome", "Object"},
    {"GET", "/v1/decisions/{name}", Right::Read, describe_decision,
     "A decision's versions and inputs", "", "Object"},
    {"GET", "/v1/decisions", Right::Read, list_decisions, "Every decision's versions and inputs",
     "", "Any"},
    {"POST", "/v1/decisions/{name}/load", Right::Admin, load_version,
     "Read the folder again, or take a kept version, as live, canary or shadow", "Change",
     "Object"},
    {"POST", "/v1/decisions/{name}/promote", Right::Admin, promote_version,
     "Make the canary or a shadow live", "Change", "Object"},
    {"POST", "/v1/decisions/{name}/rollback", Right::Admin, roll_back_version,
     "Withdraw the canary or, with none, restore the previous version", "", "Object"},
    {"POST", "/v1/decisions/{name}/unload", Right::Admin, withdraw_version,
     "Withdraw the canary and the shadows, or one of them", "Change", "Object"},
};

}  // namespace

std::span<const Route> decision_routes() { return kDecisionRoutes; }

}  // namespace tael::server::http
