#pragma once

#include <optional>
#include <string>

#include "net/transport.h"
#include "server/protocol/limits.h"
#include "server/protocol/sites.h"
#include "service/service.h"

// The server puts a Service on the network. It opens a port for HTTP, one for gRPC, one for metrics
// and, if asked, one for a load balancer's agent check. A few network threads serve all their
// connections. Each turns a request into a call of the service, and goes on to other connections
// until the answer is there. On a signal, the server finishes what it has begun and returns.

namespace tael::server {

struct Endpoint {
  std::string host = "127.0.0.1";
  int port = 0;  // Zero takes a free one.
  bool enabled = true;
  bool optional = false;  // Go on without it if its port is taken.
  net::TlsFiles tls;
};

struct ServerOptions {
  service::ServiceOptions service;
  Limits limits;
  Sites sites;
  Endpoint http{.port = 8000};
  Endpoint grpc{.port = 8001};
  Endpoint metrics{.port = 8002};
  Endpoint agent{.enabled = false};  // For HAProxy's agent check.
  int network_threads = 1;
  bool map_models = false;  // Rather than read them, so that processes share their tables.
  Duration drain_time = std::chrono::seconds(30);
};

// Serves until SIGTERM or SIGINT, finishes the requests that it has taken, and returns. If that
// takes too long, or on a second signal, it ends the process.
void serve(ServerOptions options, const BackendFactory& backends);

}  // namespace tael::server
