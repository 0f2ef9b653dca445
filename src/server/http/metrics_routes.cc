#include "server/http/routes.h"
#include "service/metrics.h"

namespace tael::server::http {
namespace {

void scrape(Exchange& exchange) {
  exchange.reply.content_type = "text/plain; version=0.0.4; charset=utf-8";
  Exposition metrics;
  service::expose_metrics(exchange.service, metrics);
  exchange.reply.body = metrics.text();
}

constexpr Route kMetricsRoutes[] = {
    {"GET", "/metrics", Right::Read, scrape, "Metrics, in Prometheus's text format"},
};

}  // namespace

std::span<const Route> metrics_routes() { return kMetricsRoutes; }

}  // namespace tael::server::http
