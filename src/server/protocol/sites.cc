#include "server/protocol/sites.h"

#include <algorithm>

#include <arpa/inet.h>

#include "base/error.h"
#include "base/strings.h"

namespace tael::server {
namespace {

// Nobody can make an address, or a name below "localhost", point somewhere else.
bool is_beyond_dns(const std::string& name) {
  in6_addr address{};
  return name == "localhost" || name.ends_with(".localhost") ||
         inet_pton(AF_INET, name.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, name.c_str(), &address) == 1;
}

// Empty unless the text is a host, with a port or without.
std::string host_name(std::string_view text) {
  const std::optional<net::Url> url = net::Url::parse(fmt::format("http://{}", text), "");
  if (!url || !url->path.empty()) return "";
  return url->host.substr(0, url->host.find_last_not_of('.') + 1);
}

}  // namespace

bool names_localhost(std::string_view host) {
  host = host.substr(0, host.starts_with('[') ? host.find(']') + 1 : host.find(':'));
  return host == "127.0.0.1" || equal_ignoring_case(host, "localhost") || host == "[::1]";
}

Sites::Sites(const std::vector<std::string>& hosts, const std::vector<std::string>& origins) {
  for (const std::string& host : hosts) {
    if (hosts_.emplace_back(host_name(host)).empty())
      fail(ErrorCode::InvalidArgument, "'{}' is not a host's name, such as tael.example.com", host);
  }
  for (const std::string& origin : origins) {
    std::optional<net::Url> url = net::Url::parse(origin, "");
    if (!url || url->path.size() > 1) {
      fail(ErrorCode::InvalidArgument, "'{}' is not an origin, such as https://app.example.com",
           origin);
    }
    url->path.clear();
    origins_.push_back(*url);
  }
}

Status Sites::check_origin(const net::Headers& headers) const {
  const int count = headers.count("origin");
  // The browser's own word holds even behind a proxy that changes the Host.
  if (count == 0 || headers["sec-fetch-site"] == "same-origin") return {};
  const std::optional<net::Url> origin = net::Url::parse(headers["origin"], "");
  if (origin && count == 1) {
    // A proxy may have taken TLS off, so the origin's scheme is not compared with ours.
    const bool is_own = origin == net::Url::parse(headers["host"], origin->scheme);
    if (is_own || std::ranges::count(origins_, *origin) > 0) return {};
  }
  return {Status::Forbidden,
          fmt::format("a web page of another site, {}, may not call this server, unless "
                      "--allow-origin names that site",
                      in_quotes(headers["origin"]))};
}

Status Sites::check_host(std::string_view host) const {
  if (host.empty() || names_localhost(host)) return {};
  const std::string name = host_name(host);
  const auto allows = [&](const std::string& own) { return own == name || own == "*"; };
  if (is_beyond_dns(name) || std::ranges::any_of(hosts_, allows)) return {};
  return {Status::Forbidden,
          fmt::format("the Host {} is not a name of this server: call it at localhost or, if a "
                      "proxy passes that name on, give the name to --allow-host",
                      in_quotes(host))};
}

}  // namespace tael::server
