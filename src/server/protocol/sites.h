#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "net/headers.h"
#include "net/url.h"

namespace tael::server {

// A browser lets any web page send requests to any server that the browser can reach, such as one
// on the user's own machine. Two headers, which a page cannot forge, give such a request away.
// `Origin` names the site of the page. A site can also point its own name at 127.0.0.1, so that the
// server seems to be part of it, but `Host` then still holds that name.
class Sites {
 public:
  Sites() = default;
  // `hosts` are further names of this server, or "*" for any. `origins` are the other sites whose
  // pages may call it. Throws InvalidArgument for one that is not of the right form.
  Sites(const std::vector<std::string>& hosts, const std::vector<std::string>& origins);

  // Each gives Forbidden for a request of another site.
  Status check_origin(const net::Headers& headers) const;
  Status check_host(std::string_view host) const;

 private:
  std::vector<std::string> hosts_;
  std::vector<net::Url> origins_;
};

// Whether a Host header names this machine in a way that no other machine could be meant by.
bool names_localhost(std::string_view host);

}  // namespace tael::server
