// Health, metadata, statistics, the repository and shared memory.

#include "server/http/message_json.h"
#include "server/http/routes.h"
#include "server/protocol/management.h"

namespace tael::server::http {
namespace {

// A body that may be left out.
const JsonValue& optional_body(Exchange& exchange) {
  const std::string& body = exchange.request.body;
  return exchange.parse_json(body.empty() ? std::string_view("{}") : body).as_object("the body");
}

void server_live(Exchange& exchange) {
  const bool live = exchange.service.is_live();
  exchange.json_reply().begin_object().member("live", live).end_object();
  if (!live) exchange.reply.status = 400;
}

void server_ready(Exchange& exchange) {
  const bool ready = exchange.service.is_ready();
  JsonWriter json = exchange.json_reply();
  json.begin_object()
      .member("live", exchange.service.is_live())
      .member("ready", ready)
      .end_object();
  if (!ready) exchange.reply.status = 400;
}

void model_ready(Exchange& exchange) {
  const bool ready = exchange.service.is_ready(exchange.path.model, exchange.path.version);
  JsonWriter json = exchange.json_reply();
  json.begin_object().member("name", exchange.path.model).member("ready", ready).end_object();
  if (!ready) exchange.reply.status = 400;
}

void describe_server(Exchange& exchange) { exchange.reply.body = to_json(*server_metadata()); }

template <Message (*kAnswer)(const Service&, std::string_view, std::string_view)>
void describe_model(Exchange& exchange) {
  exchange.reply.body =
      to_json(*kAnswer(exchange.service, exchange.path.model, exchange.path.version));
}

void list_models(Exchange& exchange) {
  const JsonValue* ready = optional_body(exchange).find("ready");
  JsonWriter json = exchange.json_reply();
  json.begin_array();
  for (const auto& line : repository_index(exchange.service, ready && ready->as_bool("'ready'"))) {
    json.begin_object().member("name", line.name);
    if (!line.version.empty()) json.member("version", line.version);
    if (!line.state.empty()) json.member("state", line.state);
    if (!line.reason.empty()) json.member("reason", line.reason);
    json.end_object();
  }
  json.end_array();
}

void load_model(Exchange& exchange) {
  std::string config;
  if (const JsonValue* parameters = optional_body(exchange).find("parameters")) {
    for (const JsonValue& parameter : parameters->as_object("'parameters'")) {
      check_load_parameter(parameter.key());
      config = parameter.as_string("'config'");
    }
  }
  exchange.service.repository.load(exchange.path.model, config, exchange.wait_for_status());
}

void unload_model(Exchange& exchange) {
  const JsonValue* parameters = optional_body(exchange).find("parameters");
  const JsonValue* dependents =
      parameters ? parameters->as_object("'parameters'").find("unload_dependents") : nullptr;
  const bool with_members = dependents != nullptr && dependents->as_bool("'unload_dependents'");
  exchange.service.repository.unload(exchange.path.model, with_members, exchange.wait_for_status());
}

void list_regions(Exchange& exchange) {
  JsonWriter json = exchange.json_reply();
  json.begin_array();
  for (const Region& region :
       exchange.service.shared_memory.list(exchange.caller.tenant, exchange.path.name)) {
    json.begin_object().member("name", region.name).member("key", region.key);
    json.member("offset", region.offset).member("byte_size", region.size).end_object();
  }
  json.end_array();
}

void register_region(Exchange& exchange) {
  const JsonValue& body = optional_body(exchange);
  const JsonValue* offset = body.find("offset");
  const Region region{exchange.path.name,
                      std::string(body.require("key", "the body").as_string("'key'")),
                      offset != nullptr ? offset->as_integer("'offset'") : 0,
                      body.require("byte_size", "the body").as_integer("'byte_size'")};
  exchange.fail(exchange.service.shared_memory.add(exchange.caller.tenant, region));
}

void unregister_region(Exchange& exchange) {
  exchange.service.shared_memory.remove(exchange.caller.tenant, exchange.path.name);
}

// Clients clear CUDA regions as a precaution, whether or not they use any.
void list_none(Exchange& exchange) { exchange.reply.body = "[]"; }
void do_nothing(Exchange& /*exchange*/) {}

void refuse_cuda_memory(Exchange& /*exchange*/) { refuse_extension("cuda_shared_memory"); }
void refuse_logging(Exchange& /*exchange*/) { refuse_extension("logging"); }
void refuse_trace(Exchange& /*exchange*/) { refuse_extension("trace"); }

void describe_api(Exchange& exchange) {
  exchange.reply.body = describe_as_openapi(Router::everything());
}

constexpr Route kManagementRoutes[] = {
    {"GET", "/v2/health/live", Right::Open, server_live,
     "Whether the server works; 400 if it needs a restart", "", "Health"},
    {"GET", "/v2/health/ready", Right::Open, server_ready,
     "Whether the server takes requests; 400 if not", "", "Health"},
    {"GET", "/v2", Right::Read, describe_server, "The server's version and extensions", "",
     "ServerMetadata"},
    {"GET", "/v2/models/stats", Right::Read, describe_model<model_statistics>,
     "The statistics of every model", "", "Object"},
    {"GET", "/v2/models/{model}[/versions/{version}]", Right::Read, describe_model<model_metadata>,
     "A model's inputs and outputs", "", "ModelMetadata"},
    {"GET", "/v2/models/{model}[/versions/{version}]/ready", Right::Read, model_ready,
     "Whether a model takes requests; 400 if not", "", "Health"},
    {"GET", "/v2/models/{model}[/versions/{version}]/config", Right::Read,
     describe_model<model_config>, "A model's configuration", "", "Object"},
    {"GET", "/v2/models/{model}[/versions/{version}]/stats", Right::Read,
     describe_model<model_statistics>, "A model's statistics", "", "Object"},
    {"POST", "/v2/repository[/{name}]/index", Right::Read, list_models, "Every model and its state",
     "Object", "Index"},
    {"POST", "/v2/repository[/{name}]/models/{model}/load", Right::Admin, load_model,
     "Load or reload a model", "Control"},
    {"POST", "/v2/repository[/{name}]/models/{model}/unload", Right::Admin, unload_model,
     "Unload a model", "Control"},
    {"GET", "/v2/systemsharedmemory[/region/{name}]/status", Right::Admin, list_regions,
     "The caller's shared memory regions", "", "Regions"},
    {"POST", "/v2/systemsharedmemory/region/{name}/register", Right::Admin, register_region,
     "Register a shared memory region", "Region"},
    {"POST", "/v2/systemsharedmemory[/region/{name}]/unregister", Right::Admin, unregister_region,
     "Unregister one of the caller's regions, or all"},
    {"GET", "/openapi.json", Right::Open, describe_api, "This description", "", "Object"},

    {"GET", "/v2/cudasharedmemory/status", Right::Read, list_none},
    {"POST", "/v2/cudasharedmemory[/region/{name}]/unregister", Right::Read, do_nothing},
    {"POST", "/v2/cudasharedmemory/region/{name}/register", Right::Read, refuse_cuda_memory},
    {"GET", "/v2/logging", Right::Read, refuse_logging},
    {"POST", "/v2/logging", Right::Read, refuse_logging},
    {"GET", "/v2[/models/{model}]/trace/setting", Right::Read, refuse_trace},
    {"POST", "/v2[/models/{model}]/trace/setting", Right::Read, refuse_trace},
};

}  // namespace

std::span<const Route> management_routes() { return kManagementRoutes; }

}  // namespace tael::server::http
