#include "net/http_client.h"

#include "base/error.h"

namespace tael::net {
namespace {

constexpr size_t kMaxHead = 64 << 10;
constexpr size_t kMaxBody = size_t{1} << 30;

}  // namespace

Url Url::parse(std::string_view text) {
  const auto reject = [whole = text] {
    fail(ErrorCode::InvalidArgument, "'{}' is not a URL like http://localhost:8000/path", whole);
  };
  Url url{.secure = text.starts_with("https://")};
  if (const size_t scheme = text.find("://"); scheme != text.npos) {
    if (!url.secure && !text.starts_with("http://")) reject();
    text.remove_prefix(scheme + 3);
  }
  if (text.find_first_of(" \r\n") != text.npos) reject();
  std::string_view authority = text.substr(0, text.find('/'));
  url.path = text.substr(authority.size());
  url.port = url.secure ? 443 : 80;
  if (const size_t colon = authority.rfind(':'); colon != text.npos && !authority.ends_with(']')) {
    const std::optional<int64_t> port = parse_count(authority.substr(colon + 1));
    if (!port || *port > 65535) reject();
    url.port = static_cast<int>(*port);
    authority = authority.substr(0, colon);
  }
  if (authority.starts_with('[') && authority.ends_with(']'))
    authority = authority.substr(1, authority.size() - 2);
  if (authority.empty()) reject();
  url.host = authority;
  return url;
}

std::string format_request(std::string_view method, const Url& url,
                           std::span<const std::string> headers, std::string_view body) {
  const bool ipv6 = url.host.find(':') != std::string::npos;
  std::string request =
      fmt::format("{} {} HTTP/1.1\r\nHost: {}:{}\r\n", method, url.path.empty() ? "/" : url.path,
                  ipv6 ? "[" + url.host + "]" : url.host, url.port);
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
