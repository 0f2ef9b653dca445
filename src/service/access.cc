#include "service/access.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>
#include <openssl/sha.h>

#include "base/hex.h"

namespace tael::service {
namespace {

std::string sha256_of(std::string_view key) {
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const uint8_t*>(key.data()), key.size(), digest.data());
  return to_hex({reinterpret_cast<const char*>(std::data(digest)), std::size(digest)});
}

const char* name_of(Right right) {
  constexpr std::array kNames = {"", "score", "read", "admin", "audit", "review", "outcome"};
  return kNames.at(static_cast<size_t>(right));
}

}  // namespace

const ApiKey* Access::find_key(std::string_view key) const {
  const auto found = keys.find(sha256_of(key));
  return found != keys.end() ? &found->second : nullptr;
}

Status Access::authorize(const Credentials& caller, Right right, int& tenant) const {
  tenant = 0;
  if (right == Right::Open) return {};
  if (!keys.empty()) {
    if (caller.key.empty()) return {Status::Unauthenticated, "an API key is needed"};
    const ApiKey* key = find_key(caller.key);
    if (key == nullptr) return {Status::Unauthenticated, "the API key is not known"};
    if (!key->rights.contains(right))
      return {Status::Forbidden, fmt::format("the API key lacks the right '{}'", name_of(right))};
    tenant = key->tenant;
    return {};
  }
  if (right == Right::Admin && !caller.is_local) {
    return {Status::Forbidden,
            "without API keys, the server is administered only directly and over loopback"};
  }
  if (right == Right::Audit && !(caller.is_local && caller.names_localhost)) {
    return {Status::Forbidden,
            "without API keys, the decision log is shown only directly and at localhost"};
  }
  if (right == Right::Review && !(caller.is_local && caller.names_localhost)) {
    return {Status::Forbidden,
            "without API keys, cases are reviewed only directly and at localhost"};
  }
  const std::string_view named = tenancy.tenants.size() > 1 ? caller.tenant : "";
  if (named.empty()) return {};
  const auto found = std::ranges::find(tenancy.tenants, named, &serving::Tenant::name);
  if (found == tenancy.tenants.end())
    return {Status::Forbidden, fmt::format("there is no tenant '{}'", named)};
  tenant = static_cast<int>(found - tenancy.tenants.begin());
  return {};
}

}  // namespace tael::service
