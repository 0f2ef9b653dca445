#pragma once

#include "net/network.h"
#include "server/protocol/frontend.h"

namespace tael::server::http {

// Each makes the connections of a port. They serve every route, or only /metrics.
net::Network::ConnectionFactory serve_everything(Frontend& frontend);
net::Network::ConnectionFactory serve_metrics(Frontend& frontend);

}  // namespace tael::server::http
