#pragma once

#include <optional>
#include <string>
#include <vector>

#include "net/http_client.h"

namespace tael::loadgen {

// Where the load goes.
struct Target {
  net::Url url;
  std::optional<net::TlsContext> tls;
  std::vector<std::string> headers;  // Whole lines, for every request.
  Duration timeout = std::chrono::seconds(10);

  net::HttpMessage fetch(std::string_view request) const {
    return net::fetch(url, tls ? &*tls : nullptr, request, timeout);
  }
};

}  // namespace tael::loadgen
