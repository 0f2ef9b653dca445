#include "server/http/connection.h"

#include <charconv>
#include <ctime>

#include <fmt/chrono.h>

#include "base/strings.h"
#include "net/compression.h"
#include "server/http/routes.h"
#include "server/protocol/broken_connection.h"

namespace tael::server::http {
namespace {

using namespace std::chrono_literals;
using State = net::HttpParser::State;

constexpr size_t kSmallestCompressed = 1024;
constexpr int64_t kLargeBody = 64 << 10;
constexpr Duration kSlowAfterRefusal = 100ms;
constexpr Duration kIdleWhileDraining = 200ms;  // A request may be on its way.

std::string_view status_line(int status) {
  switch (status) {
    case 200: return "HTTP/1.1 200 OK\r\n";
    case 400: return "HTTP/1.1 400 Bad Request\r\n";
    case 401: return "HTTP/1.1 401 Unauthorized\r\n";
    case 403: return "HTTP/1.1 403 Forbidden\r\n";
    case 404: return "HTTP/1.1 404 Not Found\r\n";
    case 405: return "HTTP/1.1 405 Method Not Allowed\r\n";
    case 408: return "HTTP/1.1 408 Request Timeout\r\n";
    case 409: return "HTTP/1.1 409 Conflict\r\n";
    case 413: return "HTTP/1.1 413 Content Too Large\r\n";
    case 415: return "HTTP/1.1 415 Unsupported Media Type\r\n";
    case 429: return "HTTP/1.1 429 Too Many Requests\r\n";
    case 431: return "HTTP/1.1 431 Request Header Fields Too Large\r\n";
    case 501: return "HTTP/1.1 501 Not Implemented\r\n";
    case 503: return "HTTP/1.1 503 Service Unavailable\r\n";
    default: return "HTTP/1.1 500 Internal Server Error\r\n";
  }
}

std::string_view date_line() {
  thread_local std::time_t second = 0;
  thread_local std::string line;
  if (const std::time_t now = std::time(nullptr); now != second) {
    second = now;
    line = fmt::format("Date: {:%a, %d %b %Y %H:%M:%S} GMT\r\n", fmt::gmtime(now));
  }
  return line;
}

// A proxy in front could read such a head in another way than we do, and so take part of this
// request for the next one, or this server for another.
Status check_head(const net::HttpMessage& request) {
  const net::Headers& headers = request.headers;
  if (const int hosts = headers.count("host"); hosts > 1 || (hosts == 0 && !request.is_http_1_0))
    return {Status::InvalidArgument, "a request must have one Host header"};
  const int framings = headers.count("transfer-encoding");
  if (framings == 0) return {};
  if (headers.count("content-length") > 0)
    return {Status::InvalidArgument, "Transfer-Encoding and Content-Length must not go together"};
  if (framings > 1 || !equal_ignoring_case(headers["transfer-encoding"], "chunked"))
    return {Status::Unsupported, "the only Transfer-Encoding supported is chunked"};
  return {};
}

// HTTP/1.0 has no chunks, so whatever passed such a request on may not know where it ended.
bool may_be_followed(const net::HttpMessage& request) {
  return request.keep_alive &&
         !(request.is_http_1_0 && request.headers.count("transfer-encoding") > 0);
}

// Serves one request at a time. Those sent ahead wait, unread, for their turn.
class HttpConnection final : public net::Connection {
 public:
  HttpConnection(net::EventLoop& loop, net::Transport socket, Frontend& frontend,
                 const Router& router)
      : Connection(loop, std::move(socket)),
        router_(router),
        limits_(frontend.limits),
        parser_(net::HttpParser::Kind::Request, limits_.headers, limits_.http_body),
        upload_(frontend.uploads),
        exchange_(frontend, Peer(transport()), parser_.message(),
                  [this] { this->loop().post([this] { wake(); }); }) {
    set_deadline(loop.time() + limits_.receive_time);
  }

  void drain() override {
    draining_ = true;
    if (is_idle()) set_deadline(loop().time() + kIdleWhileDraining);
  }

  void turn_away() override {
    turned_away_ = true;
    set_deadline(loop().time() + 1s);
  }

 private:
  bool is_idle() const { return parser_.state() == State::Idle; }

  size_t on_input(std::string_view bytes) override {
    size_t taken = 0;
    while (taken < bytes.size() && waiting_ == nullptr && !is_closing() && !is_congested()) {
      const State before = parser_.state();
      taken += parser_.feed(bytes.substr(taken));
      if (parser_.state() == State::Idle) break;
      if (turned_away_) {
        refuse({Status::Unavailable,
                fmt::format("the server has its limit of {} connections", limits_.connections),
                1s});
      } else if (parser_.state() == State::Done) {
        serve();
      } else {
        await_rest(before);
        break;
      }
    }
    return taken;
  }

  // Checks a request of which only a part has come.
  void await_rest(State before) {
    if (before == State::Idle) set_deadline(loop().time() + limits_.receive_time);
    switch (parser_.state()) {
      case State::HeadTooLarge:
        return refuse({Status::TooLarge, "the headers are over " + format_bytes(limits_.headers)},
                      431);
      case State::BodyTooLarge:
        return refuse({Status::TooLarge, "the body is over the limit of " +
                                             format_bytes(limits_.http_body) +
                                             ", which --http-max-input-size raises"});
      case State::Malformed:
        return refuse(
            {Status::InvalidArgument, "the request is not HTTP/1.1: " + parser_.problem()});
      case State::InBody: break;
      default: return;
    }
    const net::HttpMessage& request = parser_.message();
    if (!upload_.resize(request.body.size()))
      return refuse({Status::Unavailable, "too many large requests are arriving at once", 1s});
    if (before == State::InBody) return;
    if (const Status head = check_head(request); !head.ok()) return refuse(head);
    const bool asks =
        !request.is_http_1_0 && equal_ignoring_case(request.headers["expect"], "100-continue");
    const bool large =
        net::parse_count(request.headers["content-length"]).value_or(INT64_MAX) > kLargeBody;
    if ((asks || large) && router_.refuses_early(exchange_))
      send_reply(false);
    else if (asks)
      output() += "HTTP/1.1 100 Continue\r\n\r\n";
  }

  void serve() {
    if (const Status head = check_head(parser_.message()); !head.ok()) return refuse(head);
    exchange_.caller.received = Clock::now();
    // Its deadline has run while it lay unread.
    if (is_slowed()) exchange_.caller.received -= net::EventLoop::kSlowDelay / 2;
    if (exchange_.run([this](Exchange& exchange) { router_.dispatch(exchange); })) {
      send_reply(may_be_followed(parser_.message()));
    } else {
      waiting_ = shared_from_this();
      exchange_.service.queue_depth.add(+1, exchange_.caller.received);
      upload_.resize(0);
      set_deadline(kNever);
    }
  }

  void wake() {
    if (!exchange_.resume()) return;
    const std::shared_ptr<Connection> self = std::move(waiting_);
    exchange_.service.queue_depth.add(-1, loop().time());
    send_reply(may_be_followed(parser_.message()));
    resume();
  }

  // The rest of the request cannot be found or is not wanted, so the connection ends.
  void refuse(const Status& status, int http_status = 0) {
    exchange_.fail(status);
    if (http_status != 0) exchange_.reply.status = http_status;
    send_reply(false);
  }

  void send_reply(bool keep_alive) {
    const net::HttpMessage& request = parser_.message();
    Reply& reply = exchange_.reply;
    keep_alive = keep_alive && !draining_;
    if (reply.status == 200 && reply.body.size() >= kSmallestCompressed) compress(reply);

    char length[24];
    std::string& out = output();
    out.append(status_line(reply.status)).append(date_line());
    out.append("Content-Type: ").append(reply.content_type);
    out.append("\r\nContent-Length: ");
    out.append(length, std::to_chars(length, std::end(length), reply.body.size()).ptr);
    out.append("\r\n").append(reply.headers);
    if (!keep_alive || request.is_http_1_0)
      out += keep_alive ? "Connection: keep-alive\r\n" : "Connection: close\r\n";
    out += "\r\n";
    if (request.method != "HEAD") out += reply.body;

    // Waking for each request of a flood, only to refuse it, would take the core from the workers.
    if (reply.retry_after > 2 * net::EventLoop::kSlowDelay)
      slow_down(loop().time() + kSlowAfterRefusal);
    exchange_.clear();
    parser_.start_next();
    upload_.resize(0);
    set_deadline(loop().time() + limits_.idle_time);
    if (!keep_alive) close_when_sent();
  }

  void compress(Reply& reply) {
    reply.headers += "Vary: Accept-Encoding\r\n";
    const net::Encoding encoding =
        net::choose_encoding(parser_.message().headers["accept-encoding"]);
    if (encoding == net::Encoding::Identity) return;
    reply.body = net::compress(reply.body, encoding);
    reply.headers.append("Content-Encoding: ").append(net::encoding_name(encoding)).append("\r\n");
  }

  void on_end_of_input() override {
    if (waiting_ == nullptr && !is_congested()) close_when_sent();
  }

  void on_deadline() override {
    if (is_idle()) return output().empty() ? close() : close_when_sent();
    refuse(
        {Status::InvalidArgument, fmt::format("the request took more than {:g} seconds to arrive",
                                              to_seconds(limits_.receive_time))},
        408);
  }

  void on_close() override {
    log_if_broken(transport());
    if (waiting_ != nullptr) exchange_.cancel();
  }

  const Router& router_;
  const Limits& limits_;
  net::HttpParser parser_;
  UploadBudget::Share upload_;
  Exchange exchange_;
  std::shared_ptr<Connection> waiting_;  // Itself, for as long as another thread has the exchange.
  bool draining_ = false;
  bool turned_away_ = false;
};

net::Network::ConnectionFactory serve(Frontend& frontend, const Router& router) {
  return [&frontend, &router](net::EventLoop& loop, net::Transport transport) {
    return std::make_unique<HttpConnection>(loop, std::move(transport), frontend, router);
  };
}

}  // namespace

net::Network::ConnectionFactory serve_everything(Frontend& frontend) {
  return serve(frontend, Router::everything());
}

net::Network::ConnectionFactory serve_metrics(Frontend& frontend) {
  return serve(frontend, Router::metrics_only());
}

}  // namespace tael::server::http
