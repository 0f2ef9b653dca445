#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "base/status.h"
#include "serving/scheduler/tenancy.h"

namespace tael::service {

enum class Right {
  Open,  // Needs no key: the health checks.
  Score,
  Read,
  Admin,
  Audit,    // To read the decision log.
  Review,   // To settle a referral, or override a decision.
  Outcome,  // To say how a case turned out.
};

struct ApiKey {
  int tenant = 0;
  std::set<Right> rights;
  std::string name;    // For the log: its own, or else its tenant's.
  std::string digest;  // As below.
};

// What a request shows of who sent it.
struct Credentials {
  std::string_view key;
  std::string_view tenant;       // The one that it asks to be, which counts only without keys.
  bool is_local = false;         // It comes from this machine, and through no proxy or web page.
  bool names_localhost = false;  // It calls the server by that name, or by a loopback address.
};

// Who may call the server, and as which tenant.
struct Access {
  serving::Tenancy tenancy;
  std::map<std::string, ApiKey> keys;  // By SHA-256, in lower-case hex. None means that all may.

  // Finds the caller's tenant, if the caller has the right.
  Status authorize(const Credentials& caller, Right right, int& tenant) const;
  // Null for one that is not known.
  const ApiKey* find_key(std::string_view key) const;
};

// Reads the YAML that docs/guides/serving.md describes. Every error names the file and the line.
Access read_tenants_file(const std::string& path);

}  // namespace tael::service
