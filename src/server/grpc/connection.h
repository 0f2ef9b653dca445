#pragma once

#include "net/network.h"
#include "server/protocol/frontend.h"

namespace tael::server::grpc {

// Makes the connections of the gRPC port. nghttp2 speaks HTTP/2 on the same threads as HTTP/1 uses,
// so both protocols have the same TLS, limits and draining, and cheap models run where they are
// read.
net::Network::ConnectionFactory serve(Frontend& frontend);

}  // namespace tael::server::grpc
