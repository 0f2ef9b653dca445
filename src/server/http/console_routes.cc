#include <charconv>

#include "server/console/assets.h"
#include "server/console/log_queries.h"
#include "server/http/routes.h"
#include "service/decision_service.h"

// The console's own routes change with it, so the OpenAPI description leaves them out.

namespace tael::server::http {
namespace {

void send_asset(Exchange& exchange) {
  const std::string& name = exchange.path.name;
  const auto asset = console::find_asset(name.empty() ? "index.html" : name);
  if (!asset) tael::fail(ErrorCode::NotFound, "the console has no such file");
  exchange.reply.content_type = asset->content_type;
  exchange.reply.body = asset->text;
  exchange.reply.headers =
      "Content-Security-Policy: default-src 'self'; base-uri 'none'; form-action 'none'; "
      "frame-ancestors 'none'\r\nX-Content-Type-Options: nosniff\r\nCache-Control: no-cache\r\n";
}

// Empty if the target has no such parameter.
std::string query_text(const Exchange& exchange, std::string_view name) {
  std::string_view query = exchange.request.target;
  net::take_item(query, '?');
  std::string text;
  while (!query.empty()) {
    std::string_view parameter = net::take_item(query, '&');
    if (net::take_item(parameter, '=') == name) net::percent_decode(parameter, text);
  }
  return text;
}

std::optional<int64_t> query_count(const Exchange& exchange, std::string_view name, int64_t most) {
  const std::string text = query_text(exchange, name);
  if (text.empty()) return {};
  int64_t count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > most)
    tael::fail(ErrorCode::InvalidArgument, "'{}' must be from 1 to {}", name, most);
  return count;
}

// A key sees its own tenant's records, unless it may also administer.
decision::LogFilter visible_records(const Exchange& exchange) {
  const std::string& own = exchange.service.access.tenancy.tenants[exchange.caller.tenant].name;
  return {.decision = exchange.path.name, .tenant = exchange.acts_for_all_tenants() ? "" : own};
}

using LogQuery = std::function<std::string(decision::LogReader&, const decision::Decision&)>;

// The connection leaves the reply alone until it is woken, so any thread may write it.
void query_log_later(Exchange& exchange, LogQuery query) {
  DecisionService* decisions = exchange.service.decisions.get();
  if (decisions == nullptr) tael::fail(ErrorCode::NotFound, "this server has no decision log");
  const decision::DecisionEngine::DeploymentPtr deployment =
      decisions->engine().find(exchange.path.name);
  exchange.reply.headers = "Cache-Control: no-store\r\n";
  decisions->query_log([&exchange, decisions, deployment, query = std::move(query),
                        wake = exchange.wait_for_status()] {
    wake(attempt([&] {
      std::vector<std::unique_ptr<decision::RecordSource>> sources;
      sources.push_back(make_folder_source(*decisions->engine().stores().folder()));
      decision::LogReader reader(std::move(sources));
      exchange.reply.body = query(reader, deployment->live->decision());
    }));
  });
}

void search_records(Exchange& exchange) {
  console::Search search{.filter = visible_records(exchange),
                         .outcome = query_text(exchange, "outcome"),
                         .reason = query_text(exchange, "reason"),
                         .only_fallbacks = !query_text(exchange, "fallback").empty(),
                         .from = query_count(exchange, "from", int64_t{1} << 53)};
  search.filter.customer = query_text(exchange, "customer");
  search.filter.version = query_text(exchange, "version");
  if (std::string id = query_text(exchange, "id"); !id.empty()) search.filter.ids = {std::move(id)};
  query_log_later(exchange, [search](decision::LogReader& reader, const decision::Decision&) {
    return console::search_log(reader, search);
  });
}

void show_drift(Exchange& exchange) {
  query_log_later(exchange, [filter = visible_records(exchange),
                             count = query_count(exchange, "records", 10'000).value_or(1000)](
                                decision::LogReader& reader, const decision::Decision& live) {
    return console::measure_drift(reader, filter, live, count);
  });
}

constexpr Route kConsoleRoutes[] = {
    {"GET", "/console[/{name}]", Right::Open, send_asset},
    {"GET", "/console/records/{name}", Right::Audit, search_records},
    {"GET", "/console/drift/{name}", Right::Audit, show_drift},
};

}  // namespace

std::span<const Route> console_routes() { return kConsoleRoutes; }

}  // namespace tael::server::http
