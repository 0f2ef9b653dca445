#pragma once

#include "net/network.h"
#include "service/service.h"

namespace tael::server::http {

// Each makes the connections of a port. They serve every route, or only /metrics.
net::Network::ConnectionFactory serve_everything(Service& service);
net::Network::ConnectionFactory serve_metrics(Service& service);

}  // namespace tael::server::http
