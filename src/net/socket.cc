#include "net/socket.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include "base/error.h"
#include "base/file.h"

namespace tael::net {
namespace {

void switch_on(const Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.number(), level, option, &on, sizeof on);
}

Descriptor open_socket(const Address& address) {
  Descriptor descriptor(
      socket(address.data()->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!descriptor) fail_from_errno("open a socket for", address.text());
  switch_on(descriptor, IPPROTO_TCP, TCP_NODELAY);  // Accepted sockets inherit these.
  switch_on(descriptor, SOL_SOCKET, SO_KEEPALIVE);
  return descriptor;
}

const sockaddr_in& ipv4(const Address& address) {
  return *reinterpret_cast<const sockaddr_in*>(address.data());
}

const sockaddr_in6& ipv6(const Address& address) {
  return *reinterpret_cast<const sockaddr_in6*>(address.data());
}

}  // namespace

std::vector<Address> Address::resolve_all(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first))
    fail(ErrorCode::InvalidArgument, "cannot find the host '{}': {}", host, gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* found = first; found != nullptr; found = found->ai_next) {
    Address& address = addresses.emplace_back();
    address.size_ = found->ai_addrlen;
    std::memcpy(address.room(), found->ai_addr, found->ai_addrlen);
  }
  std::ranges::stable_partition(
      addresses, [](const Address& address) { return address.data()->sa_family == AF_INET; });
  return addresses;
}

Address Address::local_end_of(const Descriptor& socket) {
  Address address;
  getsockname(socket.number(), address.room(), &address.size_);
  return address;
}

Address Address::remote_end_of(const Descriptor& socket) {
  Address address;
  getpeername(socket.number(), address.room(), &address.size_);
  return address;
}

bool Address::is_loopback() const {
  if (storage_.ss_family == AF_INET) return ntohl(ipv4(*this).sin_addr.s_addr) >> 24 == 127;
  if (storage_.ss_family != AF_INET6) return false;
  const in6_addr& host = ipv6(*this).sin6_addr;
  return IN6_IS_ADDR_LOOPBACK(&host) || (IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr[12] == 127);
}

int Address::port() const {
  return ntohs(storage_.ss_family == AF_INET ? ipv4(*this).sin_port : ipv6(*this).sin6_port);
}

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> host{};
  if (storage_.ss_family == AF_INET) {
    inet_ntop(AF_INET, &ipv4(*this).sin_addr, host.data(), host.size());
    return fmt::format("{}:{}", host.data(), port());
  }
  inet_ntop(AF_INET6, &ipv6(*this).sin6_addr, host.data(), host.size());
  return fmt::format("[{}]:{}", host.data(), port());
}

Descriptor listen_on(const Address& address) {
  Descriptor listener = open_socket(address);
  switch_on(listener, SOL_SOCKET, SO_REUSEADDR);
  if (bind(listener.number(), address.data(), address.size()) != 0 ||
      listen(listener.number(), SOMAXCONN) != 0)
    fail_from_errno("listen on", address.text());
  return listener;
}

Descriptor accept_from(const Descriptor& listener) {
  return Descriptor(accept4(listener.number(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

Descriptor connect_to(const Address& address) {
  Descriptor descriptor = open_socket(address);
  if (connect(descriptor.number(), address.data(), address.size()) != 0 && errno != EINPROGRESS)
    fail_from_errno("connect to", address.text());
  return descriptor;
}

}  // namespace tael::net
