#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "server/protocol/frontend.h"

namespace tael::server::grpc {

// One message of a call, and its reply, as a method's handler sees them. A handler may throw to
// fail the call. It is an InferCall for the methods that need one.
class Rpc : public InferCall {
 public:
  using Step = std::function<void(Rpc&)>;

  explicit Rpc(Service& its_service) : InferCall(its_service), service(its_service) {}

  Service& service;
  Caller caller;

  // These two last until the handler returns.
  const net::Headers* headers = nullptr;
  std::string_view request;

  std::string reply;
  Status outcome;

  // A handler that sets this has arranged for on_done() to be called. It then runs, on the
  // connection's thread, to finish the reply.
  Step next_step;
};

struct Method {
  enum Kind {
    Unary,
    Stream,  // It takes any number of messages, and answers each.
    Watch,   // Its one message is handled again and again, and each answer that differs is sent.
  };

  std::string_view path;
  Right right;
  void (*handle)(Rpc&);
  Kind kind = Unary;
};

// Each is defined in the file of its name.
std::span<const Method> inference_methods();
std::span<const Method> decision_methods();
std::span<const Method> management_methods();
std::span<const Method> standard_methods();

// The number that gRPC has for a code.
int grpc_status(Status::Code code);

template <class Request>
Request parse_request(std::string_view bytes) {
  Request request;
  if (!request.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    fail(ErrorCode::InvalidArgument, "the message is not what this method takes");
  return request;
}

}  // namespace tael::server::grpc
