#include "decision/state/redis_address.h"

#include "base/error.h"
#include "net/headers.h"
#include "net/url.h"

namespace tael::decision {
namespace {

void expect_in_url(bool holds) {
  if (holds) return;
  fail(ErrorCode::InvalidArgument,
       "a URL of Redis is redis://[USER:PASSWORD@]HOST[:PORT][,HOST...][/DATABASE], or "
       "redis+sentinel://HOST[:PORT][,HOST...]/NAME[/DATABASE]; rediss is for TLS");
}

// Takes the text up to a separator, and that too, from the start of `rest`.
std::string_view take_until(char separator, std::string_view& rest) {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(taken.size() + 1, rest.size()));
  return taken;
}

}  // namespace

RedisAddress::RedisAddress(const RedisOptions& options) {
  std::string_view rest = options.url;
  std::string scheme = "redis";
  if (const size_t end = rest.find("://"); end < rest.find('@')) {
    scheme.clear();
    for (const unsigned char c : rest.substr(0, end)) scheme += static_cast<char>(std::tolower(c));
    rest.remove_prefix(end + 3);
  }
  // People paste a password as it is, with whatever characters it has, so the user's name and the
  // password are taken out before the rest is read as a URL.
  std::string user;
  std::string password = options.password;
  if (const size_t at = rest.rfind('@'); at != rest.npos) {
    const std::string_view login = rest.substr(0, at);
    const size_t colon = login.find(':');
    net::percent_decode(login.substr(0, colon), user);
    if (colon != login.npos) net::percent_decode(login.substr(colon + 1), password);
    rest.remove_prefix(at + 1);
  }

  const bool has_sentinels = scheme.ends_with("+sentinel");
  const std::string protocol = scheme.substr(0, has_sentinels ? scheme.rfind('+') : scheme.npos);
  if (options.certificate.empty() != options.key.empty())
    fail(ErrorCode::InvalidArgument, "--redis-cert and --redis-key go together");
  if (protocol == "rediss" || protocol == "valkeys")
    tls = net::TlsContext::for_client({options.certificate, options.key, options.authority});
  expect_in_url(tls || protocol == "redis" || protocol == "valkey");

  for (std::string_view listed = take_until('/', rest); !listed.empty();) {
    const std::optional<net::Url> url = net::Url::parse(take_until(',', listed), "redis");
    expect_in_url(url && url->path.empty());
    const int port = url->port != 0 ? url->port : has_sentinels ? 26379 : 6379;
    hosts.emplace_back(url->host, port);
    name += (name.empty() ? "" : ",") + net::Url{.host = url->host, .port = port}.authority();
  }
  expect_in_url(!hosts.empty());
  without_password = fmt::format("{}://{}{}{}{}", scheme, user.empty() ? "" : user + "@", name,
                                 rest.empty() ? "" : "/", rest);
  if (has_sentinels) {
    net::percent_decode(take_until('/', rest), primary);
    expect_in_url(!primary.empty());
  }

  if (!password.empty())
    greeting.push_back(user.empty() ? RedisCommand{"AUTH", password}
                                    : RedisCommand{"AUTH", user, password});
  sentinel_greeting = greeting;
  if (!options.sentinel_password.empty()) sentinel_greeting = {{"AUTH", options.sentinel_password}};
  if (rest.empty()) return;
  expect_in_url(net::parse_count(rest).has_value());
  greeting.push_back({"SELECT", std::string(rest)});
}

}  // namespace tael::decision
