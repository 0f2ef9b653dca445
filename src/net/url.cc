#include "net/url.h"

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <boost/url/url.hpp>

#include "base/error.h"
#include "net/headers.h"

namespace tael::net {

std::optional<Url> Url::parse(std::string_view text, std::string_view usual_scheme) {
  const size_t colon = text.find("://");
  const bool has_scheme = colon != text.npos && text.find('/') == colon + 1;
  std::string whole = has_scheme ? "" : fmt::format("{}://", usual_scheme);
  for (const char letter : text) {
    // People type a name such as "crédit" as it is, and browsers encode it for them.
    const auto byte = static_cast<uint8_t>(letter);
    whole += byte < 0x80 ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  const auto parsed = boost::urls::parse_uri(whole);
  if (!parsed || parsed->encoded_host().empty() || parsed->has_userinfo()) return std::nullopt;
  // Decoded, such a host could hold a line break, and it goes into a header.
  if (parsed->encoded_host().find('%') != text.npos) return std::nullopt;
  boost::urls::url parts(*parsed);
  parts.normalize_scheme().normalize_authority();

  Url url{std::string(parts.scheme()), parts.host_address(), parts.port_number(),
          std::string(parts.encoded_target())};
  // The library lets a port that is too large wrap around.
  if (parts.has_port() && (url.port == 0 || parse_count(parts.port()) != url.port))
    return std::nullopt;
  if (!parts.has_port() && url.scheme == "http") url.port = 80;
  if (!parts.has_port() && url.is_https()) url.port = 443;
  if (url.path.starts_with('?')) url.path.insert(0, "/");
  return url;
}

Url Url::parse_http(std::string_view text) {
  const std::optional<Url> url = parse(text, "http");
  if (!url || (url->scheme != "http" && !url->is_https()))
    fail(ErrorCode::InvalidArgument, "'{}' is not a URL like http://localhost:8000/path", text);
  return *url;
}

std::string Url::authority() const {
  const bool is_ipv6 = host.find(':') != host.npos;
  return fmt::format("{}:{}", is_ipv6 ? "[" + host + "]" : host, port);
}

std::string percent_encode(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

}  // namespace tael::net
