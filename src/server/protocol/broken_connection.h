#pragma once

#include "net/transport.h"
#include "telemetry/log.h"

namespace tael::server {

// For a connection that is closing. A client whose handshake is refused is told little of why.
inline void log_if_broken(const net::Transport& transport) {
  if (!transport.failure().empty())
    log(LogLevel::Debug, "connection failed", {{"error", transport.failure()}});
}

}  // namespace tael::server
