#include "net/http_client.h"

#include "base/error.h"

namespace tael::net {
namespace {

constexpr size_t kMaxHead = 64 << 10;
constexpr size_t kMaxBody = size_t{1} << 30;

}  // namespace

std::string format_request(std::string_view method, const Url& url,
                           std::span<const std::string> headers, std::string_view body) {
  std::string request = fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\n", method,
                                    url.path.empty() ? "/" : url.path, url.authority());
  for (const std::string& header : headers) request.append(header).append("\r\n");
  if (method != "GET") request += fmt::format("Content-Length: {}\r\n", body.size());
  return request.append("\r\n").append(body);
}

std::shared_ptr<HttpClient> HttpClient::connect(EventLoop& loop, const Address& address,
                                                const TlsContext* tls, const std::string& host) {
  auto client = std::make_shared<HttpClient>(loop, Transport(connect_to(address), tls, host));
  client->open([] {});
  return client;
}

HttpClient::HttpClient(EventLoop& loop, Transport transport)
    : Connection(loop, std::move(transport)),
      parser_(HttpParser::Kind::Reply, kMaxHead, kMaxBody) {}

void HttpClient::send(std::string_view request, TimePoint deadline, Handler handler) {
  if (!is_open()) return handler(nullptr);
  handler_ = std::move(handler);
  output() += request;
  set_deadline(deadline);
  if (!delivering_) resume();
}

std::string HttpClient::failure() const {
  if (timed_out_) return "no reply came in time";
  if (parser_.state() > HttpParser::State::Done)
    return "the reply is not HTTP: " + parser_.problem();
  return transport().failure().empty() ? "the server closed the connection" : transport().failure();
}

size_t HttpClient::on_input(std::string_view bytes) {
  const size_t taken = parser_.feed(bytes);
  if (parser_.state() == HttpParser::State::Done) deliver();
  if (parser_.state() > HttpParser::State::Done) close();
  return taken;
}

void HttpClient::deliver() {
  set_deadline(kNever);
  const Handler handler = std::exchange(handler_, nullptr);
  if (!parser_.message().keep_alive || handler == nullptr) close();
  delivering_ = true;
  if (handler != nullptr) handler(&parser_.message());
  delivering_ = false;
  parser_.start_next();
}

void HttpClient::on_end_of_input() {
  parser_.feed_end();
  if (parser_.state() == HttpParser::State::Done) deliver();
  close();
}

void HttpClient::on_deadline() {
  timed_out_ = true;
  close();
}

void HttpClient::on_close() {
  if (handler_ != nullptr) std::exchange(handler_, nullptr)(nullptr);
}

HttpMessage fetch(const Url& url, const TlsContext* tls, std::string_view request,
                  Duration patience) {
  EventLoop loop;
  const auto client =
      HttpClient::connect(loop, Address::resolve(url.host, url.port), tls, url.host);
  const TimePoint deadline = Clock::now() + patience;
  Timer timer(loop, [&] { client->check_deadline(); });
  timer.set(deadline);
  std::optional<HttpMessage> result;
  loop.post([&] {
    client->send(request, deadline, [&](const HttpMessage* reply) {
      if (reply != nullptr) result = *reply;
      loop.stop();
    });
  });
  loop.run();
  if (!result)
    fail(ErrorCode::Unavailable, "no reply from {}:{}: {}", url.host, url.port, client->failure());
  return std::move(*result);
}

}  // namespace tael::net
