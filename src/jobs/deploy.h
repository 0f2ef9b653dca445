#pragma once

#include <string>

#include "decision/engine/deployment.h"
#include "net/transport.h"

namespace tael::jobs {

// Sends the version in a folder to a server.
struct DeployJob {
  std::string folder;
  std::string url;   // Of any replica.
  std::string name;  // The decision's, in place of the one that the folder gives itself.
  decision::Role role = decision::Role::Live;
  double share = 0;
  bool is_new = false;  // The server has no such decision yet.
  std::string key;      // An API key, or empty.
  net::TlsFiles tls;
};

struct Deployed {
  std::string name;
  std::string version;
  bool awaits_approval = false;
};

// Loads the folder here first, so that a mistake is named by its own path, and sends only the files
// that the decision reads. Throws the server's refusal.
Deployed deploy(const DeployJob& job);

}  // namespace tael::jobs
