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
  std::string_view list;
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
                                : pattern.starts_with("{list}")    ? segments.list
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

// Whether a web page of another site has made the request. With API keys the Host does not matter,
// since such a page has no key.
Status check_site(const Exchange& exchange) {
  const Sites& sites = exchange.frontend.sites;
  const net::Headers& headers = exchange.request.headers;
  if (exchange.peer.has_unchecked_host && exchange.service.access.keys.empty()) {
    if (Status host = sites.check_host(headers["host"]); !host.ok()) return host;
  }
  return sites.check_origin(headers);
}

// False if it has written a refusal.
bool inflate_body(Exchange& exchange) {
  net::HttpMessage& request = exchange.request;
  const std::string name = request.headers.joined("content-encoding");
  const std::optional<net::Encoding> encoding = net::parse_encoding(name);
  if (!encoding) {
    exchange.fail(
        {Status::Unsupported,
         fmt::format("the Content-Encoding '{}' is not supported: use gzip or deflate", name)});
    exchange.reply.status = 415;
    exchange.reply.headers = "Accept-Encoding: gzip, deflate\r\n";
    return false;
  }
  if (*encoding == net::Encoding::Identity) return true;
  const int64_t limit = exchange.frontend.limits.http_body;
  std::optional<std::string> inflated = net::decompress(request.body, limit);
  if (!inflated) {
    exchange.fail(
        {Status::TooLarge, "the body inflates to more than the limit of " + format_bytes(limit)});
    return false;
  }
  request.body = std::move(*inflated);
  return true;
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
  static const Router router{inference_routes(), decision_routes(),   deployment_routes(),
                             list_routes(),      management_routes(), prediction_routes(),
                             metrics_routes(),   console_routes()};
  return router;
}

const Router& Router::metrics_only() {
  static const Router router{metrics_routes()};
  return router;
}

const Route* Router::admit(Exchange& exchange) const {
  if (const Status site = check_site(exchange); !site.ok()) {
    exchange.fail(site);
    return nullptr;
  }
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
    const Status access = exchange.frontend.authorize(request.headers, exchange.peer, route->right,
                                                      exchange.caller.tenant);
    exchange.fail(access);
    net::percent_decode(segments.model, exchange.path.model);
    net::percent_decode(segments.version, exchange.path.version);
    net::percent_decode(segments.name, exchange.path.name);
    net::percent_decode(segments.list, exchange.path.list);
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

bool Router::refuses_early(Exchange& exchange) const { return admit(exchange) == nullptr; }

void Router::dispatch(Exchange& exchange) const {
  const Route* route = admit(exchange);
  if (route != nullptr && inflate_body(exchange)) route->handle(exchange);
}

}  // namespace tael::server::http
