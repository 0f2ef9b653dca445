#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "json/document.h"
#include "json/writer.h"
#include "net/http_parser.h"
#include "server/protocol/frontend.h"

namespace tael::server::http {

// Exactly this, with no charset: KServe's client compares the whole value.
constexpr std::string_view kJsonType = "application/json";

int http_status(Status::Code code);

struct Reply {
  int status = 200;
  std::string_view content_type = kJsonType;
  std::string headers;  // Whole lines, with their endings.
  std::string body;
  Duration retry_after{};  // As the headers give it.
};

// What stood for the placeholders of a route, decoded.
struct PathParameters {
  std::string model;
  std::string version;
  std::string name;
  std::string list;
};

// A request and its reply, as a route's handler sees them. A handler may throw to fail.
class Exchange {
 public:
  using Step = std::function<void(Exchange&)>;

  Exchange(Frontend& its_frontend, const Peer& its_peer, net::HttpMessage& its_request,
           std::function<void()> wake)
      : frontend(its_frontend),
        service(its_frontend.service),
        peer(its_peer),
        request(its_request),
        call_(its_frontend.service, std::move(wake)) {}

  // A parameter of the URL's query, decoded. Empty if there is none.
  std::string query(std::string_view name) const;

  // Valid until the handler returns.
  const JsonValue& parse_json(std::string_view text);
  JsonWriter json_reply() { return JsonWriter(reply.body); }

  // Whether the caller may reach every tenant's records, and not only its own.
  bool acts_for_all_tenants() const;

  // Replaces the reply with an error, unless the status is Ok.
  void fail(const Status& status);

  // Runs an inference. `decode` fills the call now, and returns what is to write the reply.
  using Encoder = void (*)(const InferCall& call, Reply& reply);
  void infer(FunctionRef<Encoder(InferCall&)> decode);

  // Holds the reply back until the result is called, once and on any thread.
  std::function<void(Status)> wait_for_status();

  // The rest is for the connection.

  // Runs a handler, or what a waiting one has left to do. Returns false if the reply has to wait.
  bool run(const Step& step);
  bool resume() { return run(std::exchange(next_step_, nullptr)); }
  void cancel() { call_.cancelled = true; }
  void clear();

  Frontend& frontend;
  Service& service;
  const Peer peer;
  net::HttpMessage& request;
  Caller caller;
  PathParameters path;
  Reply reply;

 private:
  struct Call final : InferCall {
    Call(Service& its_service, std::function<void()> its_wake)
        : InferCall(its_service), wake(std::move(its_wake)) {}
    void on_done() override { wake(); }

    std::function<void()> wake;
  };

  void conclude(Encoder encode);

  Call call_;
  Step next_step_;
  Status awaited_;
};

}  // namespace tael::server::http
