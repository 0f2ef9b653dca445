#include "server/http/routes.h"
#include "service/metrics.h"

namespace tael::server::http {
namespace {

void scrape(Exchange& exchange) {
  exchange.reply.content_type = "text/plain; version=0.0.4; charset=utf-8";
  exchange.reply.body = service::render_metrics(exchange.service);
}

constexpr Route kMetricsRoutes[] = {
    {"GET", "/metrics", Right::Read, scrape, "Metrics, in Prometheus's text format"},
};

}  // namespace

std::span<const Route> metrics_routes() { return kMetricsRoutes; }

}  // namespace tael::server::http
