#pragma once

#include <string>
#include <vector>

#include <sys/socket.h>

#include "net/descriptor.h"

// TCP sockets that never block and never delay small writes.

namespace tael::net {

class Address {
 public:
  // Those of IPv4 come first. Throws InvalidArgument for a host that is not known.
  static std::vector<Address> resolve_all(const std::string& host, int port);
  static Address resolve(const std::string& host, int port) { return resolve_all(host, port)[0]; }
  static Address local_end_of(const Descriptor& socket);
  static Address remote_end_of(const Descriptor& socket);

  bool is_loopback() const;
  int port() const;
  // "127.0.0.1:8000", "[::1]:8000".
  std::string text() const;

  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr* room() { return reinterpret_cast<sockaddr*>(&storage_); }

  sockaddr_storage storage_{};
  socklen_t size_ = sizeof storage_;
};

Descriptor listen_on(const Address& address);

// Empty, with errno set, if there is no connection to be had.
Descriptor accept_from(const Descriptor& listener);

// Returns at once. A failure to connect shows when the socket is first used.
Descriptor connect_to(const Address& address);

}  // namespace tael::net
