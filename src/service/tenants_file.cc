#include <algorithm>
#include <cctype>
#include <cmath>

#include <sched.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/strings.h"
#include "decision/folder/yaml_document.h"
#include "net/headers.h"
#include "service/access.h"

namespace tael::service {
namespace {

using namespace std::chrono_literals;
using serving::Tenancy;
using serving::Tenant;
using serving::Tier;

[[noreturn]] void reject(const YAML::Node& node, const std::string& problem) {
  fail(ErrorCode::InvalidArgument, "line {}: {}", std::max(node.Mark().line, 0) + 1, problem);
}

// A misspelt setting must not pass for an absent one: it may be the one that holds the keys.
void expect_settings(const YAML::Node& node, const std::vector<std::string>& known) {
  if (!node.IsMap()) reject(node, "expected settings: " + join(known));
  std::set<std::string> seen;
  for (const auto& entry : node) {
    const std::string& name = entry.first.Scalar();
    if (std::ranges::count(known, name) == 0)
      reject(entry.first, fmt::format("'{}' is not one of {}", name, join(known)));
    if (!seen.insert(name).second) reject(entry.first, fmt::format("'{}' is given twice", name));
  }
}

std::vector<YAML::Node> list_in(const YAML::Node& owner, const char* name) {
  const YAML::Node list = owner[name];
  if (!list) return {};
  if (!list.IsSequence() || list.size() == 0)
    reject(list.IsNull() ? owner : list,
           fmt::format("'{}' must be a list that is not empty", name));
  return {list.begin(), list.end()};
}

std::string text_in(const YAML::Node& owner, const char* name) {
  if (!owner[name] || owner[name].Scalar().empty())
    reject(owner, fmt::format("'{}' is missing", name));
  return owner[name].Scalar();
}

double number_of(const YAML::Node& node, const char* name, double least, double most) {
  const std::optional<double> number = net::parse_amount(node.Scalar());
  if (!number || *number < least || *number > most)
    reject(node, fmt::format("'{}' must be a number from {} to {}", name, least, most));
  return *number;
}

double number_in(const YAML::Node& owner, const char* name, double least, double most,
                 double otherwise) {
  return owner[name] ? number_of(owner[name], name, least, most) : otherwise;
}

Tier read_tier(const YAML::Node& node) {
  expect_settings(node, {"name", "weight", "p99_ms", "reserved_workers", "cores"});
  Tier tier{.name = text_in(node, "name"),
            .weight = number_in(node, "weight", 0.001, 1e6, 1),
            .goal = from_seconds(number_in(node, "p99_ms", 0.001, 1e9, 0) / 1e3),
            .reserved_workers = static_cast<int>(number_in(node, "reserved_workers", 0, 256, 0))};
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (const YAML::Node& entry : list_in(node, "cores")) {
    const auto core = static_cast<int>(number_of(entry, "cores", 0, CPU_SETSIZE - 1));
    if (!CPU_ISSET(core, &allowed)) reject(entry, fmt::format("this process has no core {}", core));
    tier.cores.push_back(core);
  }
  if (!tier.cores.empty() && tier.reserved_workers == 0)
    reject(node, "'cores' pins the tier's reserved_workers, and it has none");
  return tier;
}

void read_key(const YAML::Node& node, int tenant, Access& access) {
  static const std::map<std::string, Right> kRights{
      {"score", Right::Score}, {"read", Right::Read},     {"admin", Right::Admin},
      {"audit", Right::Audit}, {"review", Right::Review}, {"outcome", Right::Outcome}};
  expect_settings(node, {"sha256", "name", "rights"});
  std::string digest = text_in(node, "sha256");
  for (char& digit : digest) digit = static_cast<char>(std::tolower(static_cast<uint8_t>(digit)));
  if (digest.size() != 64 || !is_lower_hex(digest))
    reject(node, "'sha256' must be the key's 64-digit hash: printf %s \"$KEY\" | sha256sum");
  ApiKey key{.tenant = tenant,
             .name = node["name"] ? text_in(node, "name") : access.tenancy.tenants[tenant].name,
             .digest = digest};
  for (const YAML::Node& right : list_in(node, "rights")) {
    if (!kRights.contains(right.Scalar()))
      reject(right, "a right is score, read, audit, review, outcome or admin");
    key.rights.insert(kRights.at(right.Scalar()));
  }
  if (key.rights.empty()) key.rights = {Right::Score, Right::Read};
  if (!access.keys.emplace(digest, key).second) reject(node, "this key is given twice");
}

void read_tenant(const YAML::Node& node, std::set<std::string>& names, Access& access) {
  expect_settings(node, {"name", "tier", "rate", "keys"});
  Tenancy& tenancy = access.tenancy;
  Tenant tenant{text_in(node, "name"), static_cast<int>(tenancy.tiers.size()) - 1,
                number_in(node, "rate", 0.001, 1e9, 0)};
  if (!names.insert(tenant.name).second) reject(node, "another tenant has this name");
  if (node["tier"]) {
    const auto tier = std::ranges::find(tenancy.tiers, text_in(node, "tier"), &Tier::name);
    if (tier == tenancy.tiers.end())
      reject(node["tier"], fmt::format("there is no tier '{}'", node["tier"].Scalar()));
    tenant.tier = static_cast<int>(tier - tenancy.tiers.begin());
  }
  const size_t index = tenant.name == tenancy.tenants[0].name ? 0 : tenancy.tenants.size();
  tenancy.tenants.resize(std::max(tenancy.tenants.size(), index + 1));
  tenancy.tenants[index] = tenant;
  for (const YAML::Node& key : list_in(node, "keys"))
    read_key(key, static_cast<int>(index), access);
}

Access read_access(const YAML::Node& root) {
  expect_settings(root, {"tiers", "tenants"});
  Access access;
  std::vector<Tier>& tiers = access.tenancy.tiers;
  tiers.clear();
  for (const YAML::Node& node : list_in(root, "tiers")) {
    const Tier tier = read_tier(node);
    if (std::ranges::count(tiers, tier.name, &Tier::name) > 0)
      reject(node, "another tier has this name");
    tiers.push_back(tier);
  }
  if (tiers.empty()) tiers = {{"gold", 5, 100ms}, {"silver", 3, 300ms}, {"bronze", 1, 1s}};
  access.tenancy.tenants[0].tier = static_cast<int>(tiers.size()) - 1;
  std::set<std::string> names;
  for (const YAML::Node& node : list_in(root, "tenants")) read_tenant(node, names, access);
  if (names.empty()) reject(root, "'tenants' is missing");
  return access;
}

}  // namespace

Access read_tenants_file(const std::string& path) {
  const std::string text(read_file(path).text());
  return at_place(path, [&] {
    try {
      return read_access(decision::load_only_document(text));
    } catch (const YAML::Exception& error) {
      fail(ErrorCode::InvalidArgument, "line {}: {}", error.mark.line + 1, error.msg);
    }
  });
}

}  // namespace tael::service
