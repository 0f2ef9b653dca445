// The routes that show and change which versions of a decision are in service.

#include "server/http/decision_replies.h"
#include "server/http/routes.h"

namespace tael::server::http {
namespace {

using decision::Author;
using decision::Deployer;
using decision::Deployment;
using decision::Role;

struct ChangeOrder {
  std::string version;
  Role role = Role::Live;
  double share = 0;
  const JsonValue* files = nullptr;
  bool is_new = false;
};

// A misspelt member must not turn a trial into a release.
ChangeOrder read_order(std::string_view body, std::span<const std::string_view> known,
                       JsonDocument& document) {
  ChangeOrder order;
  if (body.empty()) return order;
  for (const JsonValue& member : document.parse(body).as_object("the request")) {
    if (std::ranges::count(known, member.key()) == 0)
      tael::fail(ErrorCode::InvalidArgument, "this route takes no '{}'", member.key());
    if (member.key() == "version") {
      order.version = member.as_string("'version'");
      if (order.version.empty()) tael::fail(ErrorCode::InvalidArgument, "'version' is empty");
    } else if (member.key() == "share") {
      order.share = member.to_number<double>().value_or(-1);
    } else if (member.key() == "files") {
      order.files = &member;
    } else if (member.key() == "new") {
      order.is_new = member.as_bool("'new'");
    } else {
      order.role = decision::parse_role(member.as_string("'as'"));
    }
  }
  if (order.share != 0 && order.role != Role::Canary)
    tael::fail(ErrorCode::InvalidArgument, R"(a share goes with "as": "canary")");
  return order;
}

struct Change {
  Deployer& deployer;
  decision::DecisionEngine& engine;
  const std::string& name;
  const Author& author;
  const ChangeOrder& order;

  Deployer::DeploymentPtr apply(FunctionRef<void(Deployment&)> edit) const {
    return deployer.change(name, author, edit);
  }
};

// The order is read on the thread of administration too, as an upload is large.
void change_later(Exchange& exchange, std::vector<std::string_view> members,
                  Deployer::DeploymentPtr (*make)(const Change&)) {
  DecisionService& decisions = decisions_of(exchange);
  decisions.administer([&exchange, &decisions, members = std::move(members), make,
                        author = author_of(exchange), replied = reply_later(exchange)] {
    decision::Reply reply;
    reply.status = attempt([&] {
      JsonDocument document;
      const ChangeOrder order = read_order(exchange.request.body, members, document);
      const Deployer::DeploymentPtr changed =
          make({decisions.deployer(), decisions.engine(), exchange.path.name, author, order});
      decisions.announce();
      JsonWriter json(reply.answer);
      write_deployment(*changed, json);
    });
    replied(std::move(reply));
  });
}

void load_version(Exchange& exchange) {
  change_later(exchange, {"version", "as", "share"}, [](const Change& change) {
    const std::string folder = change.engine.find(change.name)->folder;
    const bool is_from_folder = change.order.version.empty();
    if (is_from_folder && folder.empty())
      tael::fail(ErrorCode::InvalidArgument, "this decision has no folder: use tael deploy");
    decision::VersionLoader& loader = change.deployer.loader();
    const Deployment::VersionPtr version =
        is_from_folder ? loader.from_folder(folder, change.name)
                       : loader.from_copy(change.order.version, change.name, folder);
    return change.apply([&](Deployment& deployment) {
      deployment.place(version, change.order.role, change.order.share);
      if (is_from_folder) deployment.folder_version = version->hash();
    });
  });
}

void deploy_version(Exchange& exchange) {
  change_later(exchange, {"files", "as", "share", "new"}, [](const Change& change) {
    const ChangeOrder& order = change.order;
    if (order.files == nullptr) tael::fail(ErrorCode::InvalidArgument, "'files' is missing");
    if (order.is_new && order.role != Role::Live)
      tael::fail(ErrorCode::InvalidArgument, "a new decision begins with its live version");
    if (!order.is_new) change.engine.find(change.name);
    const Deployment::VersionPtr version =
        change.deployer.loader().from_upload(decision::read_upload(*order.files), change.name);
    if (order.is_new) return change.deployer.add(version, change.author);
    return change.apply(
        [&](Deployment& deployment) { deployment.place(version, order.role, order.share); });
  });
}

void approve_version(Exchange& exchange) {
  change_later(exchange, {"version", "as", "share"}, [](const Change& change) {
    return change.deployer.approve(change.name, change.author, change.order.version,
                                   change.order.role, change.order.share);
  });
}

void promote_version(Exchange& exchange) {
  change_later(exchange, {"version"}, [](const Change& change) {
    return change.apply([&](Deployment& deployment) { deployment.promote(change.order.version); });
  });
}

void withdraw_version(Exchange& exchange) {
  change_later(exchange, {"version"}, [](const Change& change) {
    return change.apply([&](Deployment& deployment) { deployment.withdraw(change.order.version); });
  });
}

void roll_back_version(Exchange& exchange) {
  change_later(exchange, {}, [](const Change& change) {
    return change.apply([](Deployment& deployment) { deployment.roll_back(); });
  });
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

void list_replicas(Exchange& exchange) {
  DecisionService& decisions = decisions_of(exchange);
  decisions.engine().find(exchange.path.name);
  decision::Fleet* fleet = decisions.deployer().fleet();
  if (fleet == nullptr)
    tael::fail(ErrorCode::NotFound, "this server shares no store, and so has no replicas");
  decisions.run_short_task([fleet, name = exchange.path.name, replied = reply_later(exchange)] {
    decision::Reply reply;
    reply.status = attempt([&] { reply.answer = "[" + join(fleet->reports(name), ",") + "]"; });
    replied(std::move(reply));
  });
}

constexpr Route kDeploymentRoutes[] = {
    {"GET", "/v1/decisions/{name}", Right::Read, describe_decision,
     "A decision's versions and inputs", "", "Object"},
    {"GET", "/v1/decisions", Right::Read, list_decisions, "Every decision's versions and inputs",
     "", "Any"},
    {"GET", "/v1/decisions/{name}/replicas", Right::Read, list_replicas,
     "The running replicas, and the versions that each has", "", "Any"},
    {"POST", "/v1/decisions/{name}/deploy", Right::Admin, deploy_version,
     "Take a version's files, as live, canary or shadow", "Upload", "Object"},
    {"POST", "/v1/decisions/{name}/load", Right::Admin, load_version,
     "Read the folder again, or take a kept version, as live, canary or shadow", "Change",
     "Object"},
    {"POST", "/v1/decisions/{name}/approve", Right::Admin, approve_version,
     "Carry out the change that another key proposed", "Change", "Object"},
    {"POST", "/v1/decisions/{name}/promote", Right::Admin, promote_version,
     "Make the canary or a shadow live", "Change", "Object"},
    {"POST", "/v1/decisions/{name}/rollback", Right::Admin, roll_back_version,
     "Withdraw the canary or, with none, restore the previous version", "", "Object"},
    {"POST", "/v1/decisions/{name}/unload", Right::Admin, withdraw_version,
     "Withdraw the canary, the shadows and the proposal, or one of them", "Change", "Object"},
};

}  // namespace

std::span<const Route> deployment_routes() { return kDeploymentRoutes; }

}  // namespace tael::server::http
