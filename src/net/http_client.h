#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "net/connection.h"
#include "net/http_parser.h"
#include "net/socket.h"
#include "net/url.h"

namespace tael::net {

// Each of `headers` is a whole line, such as "Accept: */*".
std::string format_request(std::string_view method, const Url& url,
                           std::span<const std::string> headers, std::string_view body);

// One connection to an HTTP/1.1 server, which carries one request at a time.
class HttpClient final : public Connection {
 public:
  // The reply is null if the connection was lost or the deadline passed, and is gone on return.
  using Handler = std::function<void(const HttpMessage* reply)>;

  // Keep the result until the loop's round in which it closes has ended. `tls` may be null.
  static std::shared_ptr<HttpClient> connect(EventLoop& loop, const Address& address,
                                             const TlsContext* tls, const std::string& host);
  HttpClient(EventLoop& loop, Transport transport);

  // Takes what format_request() gives. The handler may send the next request.
  void send(std::string_view request, TimePoint deadline, Handler handler);

  bool is_idle() const { return is_open() && !is_closing() && handler_ == nullptr; }
  std::string failure() const;

 private:
  size_t on_input(std::string_view bytes) override;
  void on_end_of_input() override;
  void on_deadline() override;
  void on_close() override;
  void deliver();

  HttpParser parser_;
  Handler handler_;
  bool delivering_ = false;
  bool timed_out_ = false;
};

// Makes one request on a connection of its own, and waits. Throws Unavailable if no reply comes.
HttpMessage fetch(const Url& url, const TlsContext* tls, std::string_view request,
                  Duration patience);

}  // namespace tael::net
