#pragma once

#include "net/headers.h"
#include "net/transport.h"
#include "server/protocol/limits.h"
#include "server/protocol/sites.h"
#include "service/infer_call.h"

// This folder holds what HTTP and gRPC have in common. Both carry the same headers, within the same
// limits, and both answer the Open Inference Protocol's questions with the same messages. The
// Frontend is what every connection of either kind shares: it says who a caller is, and whether
// they may do what they ask.

namespace tael::server {

namespace console {
class LogViews;
}

using service::Access;
using service::append_extent;
using service::at_input;
using service::Caller;
using service::DecisionService;
using service::InferCall;
using service::Parameter;
using service::Region;
using service::Right;
using service::Service;
using service::TensorParameters;

// What a connection shows of its other end.
struct Peer {
  explicit Peer(const net::Transport& transport);

  bool is_on_this_machine;
  // It called a loopback address without TLS, so nothing has checked the name that it used.
  bool has_unchecked_host;
};

// What all the connections of a server share. Safe to share among threads.
struct Frontend {
  Frontend(Service& its_service, const Limits& its_limits, Sites its_sites);

  // Finds the caller's tenant, if the caller has the right.
  Status authorize(const net::Headers& headers, const Peer& peer, Right right, int& tenant) const;
  // Null if the caller presents none that the server knows.
  const service::ApiKey* key_of(const net::Headers& headers) const;

  Service& service;
  const Limits limits;
  const Sites sites;
  UploadBudget uploads;
  // Only the thread that reads the log uses it, and makes it when the console first asks.
  std::shared_ptr<console::LogViews> log_views;
};

// The caller, with the deadline and the trace that its headers ask for. Throws InvalidArgument.
Caller with_terms(Caller caller, const net::Headers& headers);

}  // namespace tael::server
