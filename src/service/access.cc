#include "service/access.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>
#include <openssl/sha.h>

#include "base/hex.h"
#include "base/strings.h"

namespace tael::server {
namespace {

std::string_view presented_key(const net::Headers& headers) {
  std::string_view authorization = headers["authorization"];
  if (!equal_ignoring_case(net::take_item(authorization, ' '), "bearer"))
    return headers["x-api-key"];
  return net::take_item(authorization, '\n');
}

std::string sha256_of(std::string_view key) {
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const uint8_t*>(key.data()), key.size(), digest.data());
  return to_hex({reinterpret_cast<const char*>(std::data(digest)), std::size(digest)});
}

// A proxy or a browser on this machine connects over loopback too, on behalf of anyone.
bool speaks_for_another(const net::Headers& headers) {
  return !headers["origin"].empty() || !headers["forwarded"].empty() ||
         !headers["x-forwarded-for"].empty() || !headers["x-real-ip"].empty();
}

// A page from elsewhere can point its own name at this machine, but its requests keep that name.
bool names_this_machine(std::string_view host) {
  host = host.substr(0, host.starts_with('[') ? host.find(']') + 1 : host.find(':'));
  return equal_ignoring_case(host, "localhost") || host == "127.0.0.1" || host == "[::1]";
}

const char* name_of(Right right) {
  if (right == Right::Audit) return "audit";
  return right == Right::Score ? "score" : right == Right::Read ? "read" : "admin";
}

}  // namespace

Status Access::authorize(const net::Headers& headers, bool on_loopback, Right right,
                         int& tenant) const {
  tenant = 0;
  if (right == Right::Open) return {};
  if (!keys.empty()) {
    const std::string_view presented = presented_key(headers);
    if (presented.empty())
      return {Status::Unauthenticated, "an API key is needed: send 'Authorization: Bearer <key>'"};
    const auto key = keys.find(sha256_of(presented));
    if (key == keys.end()) return {Status::Unauthenticated, "the API key is not known"};
    if (!key->second.rights.contains(right))
      return {Status::Forbidden, fmt::format("the API key lacks the right '{}'", name_of(right))};
    tenant = key->second.tenant;
    return {};
  }
  if (right == Right::Admin && (!on_loopback || speaks_for_another(headers))) {
    return {Status::Forbidden,
            "without API keys, the server is administered only directly and over loopback"};
  }
  if (right == Right::Audit &&
      (!on_loopback || speaks_for_another(headers) || !names_this_machine(headers["host"]))) {
    return {Status::Forbidden,
            "without API keys, the decision log is shown only directly and at localhost"};
  }
  const std::string_view named = tenancy.tenants.size() > 1 ? headers["tael-tenant"] : "";
  if (named.empty()) return {};
  const auto found = std::ranges::find(tenancy.tenants, named, &serving::Tenant::name);
  if (found == tenancy.tenants.end())
    return {Status::Forbidden, fmt::format("there is no tenant '{}'", named)};
  tenant = static_cast<int>(found - tenancy.tenants.begin());
  return {};
}

}  // namespace tael::server
