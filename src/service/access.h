#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "base/status.h"
#include "net/headers.h"
#include "serving/scheduler/tenancy.h"

namespace tael::server {

enum class Right {
  Open,  // Needs no key: the health checks.
  Score,
  Read,
  Admin,
  Audit,  // To read the decision log.
};

struct ApiKey {
  int tenant = 0;
  std::set<Right> rights;
};

// Who may call the server, and as which tenant.
struct Access {
  serving::Tenancy tenancy;
  std::map<std::string, ApiKey> keys;  // By SHA-256, in lower-case hex. None means that all may.

  // Finds the caller's tenant, if the caller has the right.
  Status authorize(const net::Headers& headers, bool on_loopback, Right right, int& tenant) const;
};

// Reads the YAML that docs/guides/serving.md describes. Every error names the file and the line.
Access read_tenants_file(const std::string& path);

}  // namespace tael::server
