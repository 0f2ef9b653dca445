#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "server/http/exchange.h"

// An HTTP request is read by a connection, matched against these tables of routes by the Router,
// and given to a handler as an Exchange, once the caller is known to have the route's right. A
// handler only translates: it reads the request, calls `service`, and writes the reply. It runs on
// a network thread, so it must never block.

namespace tael::server::http {

struct Route {
  std::string_view method;
  // {model}, {version}, {name} and {list} each stand for a segment. A part in brackets may be left
  // out.
  std::string_view pattern;
  Right right;
  void (*handle)(Exchange&);

  // For the OpenAPI description, which leaves out a route with no summary.
  std::string_view summary;
  std::string_view request_schema;
  std::string_view reply_schema;
};

// Each is defined in the file of its name. The first route that matches takes a request.
std::span<const Route> inference_routes();
std::span<const Route> decision_routes();
std::span<const Route> deployment_routes();
std::span<const Route> list_routes();
std::span<const Route> management_routes();
std::span<const Route> prediction_routes();
std::span<const Route> metrics_routes();
std::span<const Route> console_routes();

// Finds a request's route, checks the caller's right to it and calls its handler.
class Router {
 public:
  // For the HTTP port, and for the metrics port.
  static const Router& everything();
  static const Router& metrics_only();

  void dispatch(Exchange& exchange) const;

  // Whether the head of a request is enough to refuse it, so that its body need not be taken in.
  bool refuses_early(Exchange& exchange) const;

  struct Form {
    std::string path;
    const Route* route;
  };
  const std::vector<Form>& forms() const { return forms_; }

 private:
  explicit Router(std::initializer_list<std::span<const Route>> groups);

  // Null if it has written a refusal.
  const Route* admit(Exchange& exchange) const;

  std::vector<Form> forms_;
};

std::string describe_as_openapi(const Router& router);

}  // namespace tael::server::http
