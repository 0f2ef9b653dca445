#pragma once

#include "net/network.h"
#include "server/protocol/frontend.h"

// gRPC is HTTP/2 with a length before each message, and a status in the trailers. A connection
// gives each of HTTP/2's streams to a Call, which cuts it into messages. A method's handler sees
// one message as an Rpc, and calls the same `service` as the routes of HTTP do.

namespace tael::server::grpc {

// Makes the connections of the gRPC port. nghttp2 speaks HTTP/2 on the same threads as HTTP/1 uses,
// so both protocols have the same TLS, limits and draining, and cheap models run where they are
// read.
net::Network::ConnectionFactory serve(Frontend& frontend);

}  // namespace tael::server::grpc
