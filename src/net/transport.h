#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "net/descriptor.h"

struct ssl_st;
struct ssl_ctx_st;

namespace tael::net {

// Each is the path of a PEM file, or empty.
struct TlsFiles {
  std::string certificate;
  std::string key;
  // A server then demands a certificate that it signed. A client trusts it in place of the
  // system's. It may hold lists of revoked certificates too.
  std::string authority;
};

// TLS 1.2 or later. Cheap to copy, and safe to share among threads.
class TlsContext {
 public:
  // `protocol` is what ALPN calls it: "h2", "http/1.1".
  static TlsContext for_server(const TlsFiles& files, const char* protocol);
  static TlsContext for_client(const TlsFiles& files);

  // Whether today lies within the dates of a server's own.
  bool is_certificate_current() const;

 private:
  friend class Transport;
  TlsContext(const TlsFiles& files, bool server);

  std::shared_ptr<ssl_ctx_st> context_;
};

// A connected socket, with or without TLS. No call blocks.
class Transport {
 public:
  struct Result {
    enum Outcome { Done, NeedsRead, NeedsWrite, Ended, Failed };
    Outcome outcome = Done;
    size_t bytes = 0;
  };

  // `tls` may be null. A client names the host whose certificate it expects.
  Transport(Descriptor socket, const TlsContext* tls, const std::string& host = {});

  const Descriptor& socket() const { return socket_; }
  bool has_tls() const { return tls_ != nullptr; }
  // Why the last call failed.
  const std::string& failure() const { return failure_; }

  // `room` must hold a whole TLS record, so that nothing waits where epoll cannot see it.
  Result read(std::span<char> room);
  Result write(std::string_view bytes);
  void end_writing();

 private:
  Result from_errno(Result::Outcome if_blocked);
  Result from_tls(int returned, size_t bytes);

  Descriptor socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  std::string failure_;
};

}  // namespace tael::net
