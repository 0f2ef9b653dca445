#pragma once

#include "net/network.h"
#include "server/protocol/service.h"

namespace tael::server::http {

// Each makes the connections of a port. They serve every route, or only /metrics.
net::Network::StreamFactory serve_everything(Service& service);
net::Network::StreamFactory serve_metrics(Service& service);

}  // namespace tael::server::http
