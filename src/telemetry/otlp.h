#pragma once

#include <optional>
#include <span>
#include <string>

#include "net/transport.h"
#include "net/url.h"
#include "telemetry/trace.h"

namespace tael {

// The client of an OpenTelemetry collector, which takes spans as JSON over HTTP.
class OtlpClient {
 public:
  struct Outcome {
    std::string problem;         // Empty if the collector took the request.
    bool may_retry = false;      // The collector is busy or away, and has taken nothing.
    Duration retry_after{};      // How long it asked to be left alone.
    int64_t rejected_spans = 0;  // Of a request that it took.
  };

  // Throws InvalidArgument for a URL that is none.
  OtlpClient(const std::string& url, std::string service_name);

  // The spans get their ids here, so a retry must send the same request.
  std::string encode(std::span<const Trace> traces) const;
  // Waits for the answer, for a few seconds at most.
  Outcome send(const std::string& request) const;

 private:
  net::Url url_;
  std::optional<net::TlsContext> tls_;
  std::string service_name_;
};

}  // namespace tael
