#include <fmt/core.h>

#include "base/strings.h"
#include "net/compression.h"
#include "server/http/routes.h"

namespace tael::server::http {
namespace {

struct Segments {
  std::string_view model;
  std::string_view version;
  std::string_view name;
};

bool matches(std::string_view pattern, std::string_view path, Segments& segments) {
  while (true) {
    const std::string_view literal = pattern.substr(0, pattern.find('{'));
    if (!path.starts_with(literal)) return false;
    path.remove_prefix(literal.size());
    pattern.remove_prefix(literal.size());
    if (pattern.empty()) return path.empty();

    std::string_view& segment = pattern.starts_with("{model}")     ? segments.model
                                : pattern.starts_with("{version}") ? segments.version
                                                                   : segments.name;
    pattern.remove_prefix(pattern.find('}') + 1);
    segment = path.substr(0, path.find('/'));
    if (pattern.starts_with(':')) segment = segment.substr(0, segment.rfind(':'));
    if (segment.empty()) return false;
    path.remove_prefix(segment.size());
  }
}

std::string_view path_of(std::string_view target) {
  if (const size_t scheme = target.starts_with('/') ? target.npos : target.find("://");
      scheme != target.npos)
    target.remove_prefix(std::min(target.find('/', scheme + 3), target.size()));
  target = target.substr(0, target.find('?'));
  if (target.size() > 1 && target.ends_with('/')) target.remove_suffix(1);
  return target;
}

Status inflate_body(net::HttpMessage& request, int64_t limit) {
  const std::string_view name = request.headers["content-encoding"];
  const std::optional<net::Encoding> encoding = net::parse_encoding(name);
  if (!encoding) {
    return {Status::Unsupported,
            fmt::format("the Content-Encoding '{}' is not supported: use gzip or deflate", name)};
  }
  if (*encoding == net::Encoding::Identity) return {};
  std::optional<std::string> inflated = net::decompress(request.body, limit);
  if (!inflated)
    return {Status::TooLarge, "the body inflates to more than the limit of " + format_bytes(limit)};
  request.body = std::move(*inflated);
  return {};
}

}  // namespace

Router::Router(std::initializer_list<std::span<const Route>> groups) {
  for (const std::span<const Route> group : groups) {
    for (const Route& route : group) {
      std::string whole(route.pattern);
      if (const size_t open = whole.find('['); open != std::string::npos) {
        forms_.push_back({whole.substr(0, open) + whole.substr(whole.find(']') + 1), &route});
        std::erase_if(whole, [](char c) { return c == '[' || c == ']'; });
      }
      forms_.push_back({whole, &route});
    }
  }
}

const Router& Router::everything() {
  static const Router router{inference_routes(),  decision_routes(), management_routes(),
                             prediction_routes(), metrics_routes(),  console_routes()};
  return router;
}

const Router& Router::metrics_only() {
  static const Router router{metrics_routes()};
  return router;
}

const Route* Router::admit(Exchange& exchange, bool on_loopback) const {
  const net::HttpMessage& request = exchange.request;
  const std::string_view method =
      request.method == "HEAD" ? "GET" : std::string_view(request.method);
  const std::string_view path = path_of(request.target);
  std::string_view allowed;
  for (const auto& [pattern, route] : forms_) {
    Segments segments;
    if (!matches(pattern, path, segments)) continue;
    if (route->method != method) {
      if (allowed.empty()) allowed = route->method;
      continue;
    }
    const Status access = exchange.service.access.authorize(request.headers, on_loopback,
                                                            route->right, exchange.caller.tenant);
    exchange.fail(access);
    net::percent_decode(segments.model, exchange.path.model);
    net::percent_decode(segments.version, exchange.path.version);
    net::percent_decode(segments.name, exchange.path.name);
    return access.ok() ? route : nullptr;
  }
  if (allowed.empty()) {
    exchange.fail({Status::NotFound, "there is no such route: /openapi.json lists them"});
  } else {
    exchange.fail({Status::InvalidArgument, fmt::format("this route takes {}", allowed)});
    exchange.reply.status = 405;
    exchange.reply.headers = fmt::format("Allow: {}\r\n", allowed);
  }
  return nullptr;
}

bool Router::refuses_early(Exchange& exchange, bool on_loopback) const {
  return admit(exchange, on_loopback) == nullptr;
}

void Router::dispatch(Exchange& exchange, bool on_loopback) const {
  const Route* route = admit(exchange, on_loopback);
  if (route == nullptr) return;
  const Status inflated = inflate_body(exchange.request, exchange.service.limits.http_body);
  if (inflated.ok())
    route->handle(exchange);
  else
    exchange.fail(inflated);
}

}  // namespace tael::server::http
