#include "server/protocol/frontend.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "net/socket.h"

namespace tael::server {
namespace {

std::string_view presented_key(const net::Headers& headers) {
  std::string_view authorization = headers["authorization"];
  if (!equal_ignoring_case(net::take_item(authorization, ' '), "bearer"))
    return headers["x-api-key"];
  return net::take_item(authorization, '\n');
}

// A proxy or a browser on this machine connects over loopback too, on behalf of anyone. The console
// posts reviews, and dry runs whose records it shows, so for those the server's own pages may
// speak.
bool speaks_for_another(const net::Headers& headers, Right right) {
  const bool is_console = right != Right::Admin && headers["sec-fetch-site"] == "same-origin";
  return (!headers["origin"].empty() && !is_console) || !headers["forwarded"].empty() ||
         !headers["x-forwarded-for"].empty() || !headers["x-real-ip"].empty();
}

}  // namespace

Peer::Peer(const net::Transport& transport)
    : is_on_this_machine(net::Address::remote_end_of(transport.socket()).is_loopback()),
      has_unchecked_host(!transport.has_tls() &&
                         net::Address::local_end_of(transport.socket()).is_loopback()) {}

Frontend::Frontend(Service& its_service, const Limits& its_limits, Sites its_sites)
    : service(its_service),
      limits(its_limits),
      sites(std::move(its_sites)),
      uploads(2 * std::max(limits.http_body, limits.grpc_message)) {}

Status Frontend::authorize(const net::Headers& headers, const Peer& peer, Right right,
                           int& tenant) const {
  service::Credentials credentials{.key = presented_key(headers), .tenant = headers["tael-tenant"]};
  if (right == Right::Admin || right == Right::Audit || right == Right::Review) {
    credentials.is_local = peer.is_on_this_machine && !speaks_for_another(headers, right);
    credentials.names_localhost = names_localhost(headers["host"]);
  }
  Status status = service.access.authorize(credentials, right, tenant);
  if (status.code == Status::Unauthenticated && credentials.key.empty())
    status.message += ": send 'Authorization: Bearer <key>'";
  return status;
}

const service::ApiKey* Frontend::key_of(const net::Headers& headers) const {
  return service.access.find_key(presented_key(headers));
}

Caller with_terms(Caller caller, const net::Headers& headers) {
  if (const std::string_view parent = headers["traceparent"]; !parent.empty())
    caller.trace = TraceContext::parse(parent, headers.joined("tracestate"));
  if (const std::string_view text = headers["tael-deadline-ms"]; !text.empty()) {
    const std::optional<double> milliseconds = net::parse_amount(text);
    if (!milliseconds)
      fail(ErrorCode::InvalidArgument, "Tael-Deadline-Ms must be a number of milliseconds");
    caller.deadline =
        std::min(caller.deadline, caller.received + from_seconds(*milliseconds / 1e3));
  }
  return caller;
}

}  // namespace tael::server
