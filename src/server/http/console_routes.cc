#include <charconv>

#include "server/console/assets.h"
#include "server/console/log_views.h"
#include "server/console/policy.h"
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

std::optional<int64_t> query_count(const Exchange& exchange, std::string_view name, int64_t most) {
  const std::string text = exchange.query(name);
  if (text.empty()) return {};
  int64_t count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > most)
    tael::fail(ErrorCode::InvalidArgument, "'{}' must be from 1 to {}", name, most);
  return count;
}

// Those that the caller may see, within the times that it asks for.
decision::LogFilter visible_records(const Exchange& exchange) {
  const std::string& own = exchange.service.access.tenancy.tenants[exchange.caller.tenant].name;
  decision::LogFilter filter{.decision = exchange.path.name,
                             .tenant = exchange.acts_for_all_tenants() ? "" : own};
  for (const auto& [name, end] :
       {std::pair("since", &filter.requested_since), std::pair("until", &filter.requested_until)}) {
    if (const std::string text = exchange.query(name); !text.empty())
      *end = decision::parse_moment(name, text);
  }
  return filter;
}

console::Search read_search(const Exchange& exchange) {
  console::Search search{.filter = visible_records(exchange),
                         .outcome = exchange.query("outcome"),
                         .reason = exchange.query("reason"),
                         .rule = exchange.query("rule"),
                         .only_fallbacks = !exchange.query("fallback").empty(),
                         .shadow = exchange.query("shadow"),
                         .shadow_outcome = exchange.query("shadow_outcome"),
                         .from = exchange.query("from")};
  search.filter.customer = exchange.query("customer");
  search.filter.version = exchange.query("version");
  if (std::string id = exchange.query("id"); !id.empty()) search.filter.ids = {std::move(id)};
  return search;
}

// What a question has to hand, on the thread that reads the log.
struct Asked {
  console::LogViews& log;
  decision::DecisionEngine& engine;
  const decision::Deployment& deployment;

  const decision::Decision& live() const { return deployment.live->decision(); }
};

// The connection leaves the reply alone until it is woken, so any thread may write it.
void answer_later(Exchange& exchange, std::function<std::string(const Asked&)> answer) {
  DecisionService* decisions = exchange.service.decisions.get();
  if (decisions == nullptr) tael::fail(ErrorCode::NotFound, "this server has no decision log");
  decision::DecisionEngine& engine = decisions->engine();
  const decision::DecisionEngine::DeploymentPtr deployment = engine.find(exchange.path.name);
  exchange.reply.headers = "Cache-Control: no-store\r\n";
  decisions->query_log([&exchange, &engine, decisions, deployment, answer = std::move(answer),
                        wake = exchange.wait_for_status()] {
    wake(attempt([&] {
      std::shared_ptr<console::LogViews>& views = exchange.frontend.log_views;
      if (views == nullptr || views->is_outdated())
        views = std::make_shared<console::LogViews>(engine.stores(), decisions->fleet_log_url());
      exchange.reply.body = answer({*views, engine, *deployment});
    }));
  });
}

void show_history(Exchange& exchange) {
  answer_later(exchange, [filter = visible_records(exchange)](const Asked& asked) {
    return asked.log.history(filter, asked.live());
  });
}

void search_records(Exchange& exchange) {
  answer_later(exchange, [search = read_search(exchange)](const Asked& asked) {
    return asked.log.search(search);
  });
}

void export_records(Exchange& exchange) {
  answer_later(exchange, [search = read_search(exchange)](const Asked& asked) {
    return asked.log.export_csv(search, asked.live());
  });
}

void show_queue(Exchange& exchange) {
  answer_later(exchange, [filter = visible_records(exchange),
                          skip = query_count(exchange, "skip", 1 << 30).value_or(0)](
                             const Asked& asked) { return asked.log.queue(filter, skip); });
}

void show_drift(Exchange& exchange) {
  answer_later(exchange,
               [filter = visible_records(exchange),
                count = query_count(exchange, "records", 10'000).value_or(1000)](
                   const Asked& asked) { return asked.log.drift(filter, asked.live(), count); });
}

void show_policy(Exchange& exchange) {
  answer_later(exchange, [version = exchange.query("version")](const Asked& asked) {
    if (const auto held = version.empty() ? asked.deployment.live : asked.deployment.find(version))
      return console::describe_policy(held->decision());
    return asked.log.kept_policy(version, {asked.engine.backend(), asked.deployment.name()});
  });
}

void show_changes(Exchange& exchange) {
  answer_later(exchange, [before = exchange.query("old"), after = exchange.query("new"),
                          shows_data = exchange.acts_for_all_tenants()](const Asked& asked) {
    decision::LogReader& reader = asked.log.reader();
    return console::compare_copies(reader.version_copy(before), reader.version_copy(after),
                                   shows_data);
  });
}

constexpr Route kConsoleRoutes[] = {
    {"GET", "/console[/{name}]", Right::Open, send_asset},
    {"GET", "/console/history/{name}", Right::Audit, show_history},
    {"GET", "/console/records/{name}", Right::Audit, search_records},
    {"GET", "/console/export/{name}", Right::Audit, export_records},
    {"GET", "/console/queue/{name}", Right::Audit, show_queue},
    {"GET", "/console/drift/{name}", Right::Audit, show_drift},
    {"GET", "/console/policy/{name}", Right::Audit, show_policy},
    {"GET", "/console/changes/{name}", Right::Audit, show_changes},
};

}  // namespace

std::span<const Route> console_routes() { return kConsoleRoutes; }

}  // namespace tael::server::http
