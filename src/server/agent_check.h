#pragma once

#include "net/network.h"
#include "server/protocol/frontend.h"

namespace tael::server {

// Makes the connections of HAProxy's agent check. Each is sent one line, such as "40%", and closed:
// the share of its weight that this replica asks for.
net::Network::ConnectionFactory serve_agent_check(Frontend& frontend);

}  // namespace tael::server
