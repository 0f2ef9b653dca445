#include "server/agent_check.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "service/service.h"

namespace tael::server {
namespace {

// Never zero while it can serve, or replicas that are all busy would all be given nothing.
int64_t percent_of_weight(Service& service) {
  constexpr double kDepthAtHalfWeight = 2;
  if (!service.is_ready()) return 0;
  const double depth = service.queue_depth.mean(Clock::now());
  return std::max(std::lround(100 / (1 + depth / kDepthAtHalfWeight)), 1L);
}

class AgentCheck final : public net::Connection {
 public:
  AgentCheck(net::EventLoop& loop, net::Transport transport, Service& service)
      : Connection(loop, std::move(transport)), service_(service) {}

 private:
  void on_open() override {
    output() = fmt::format("{}%\n", percent_of_weight(service_));
    close_when_sent();
  }

  size_t on_input(std::string_view bytes) override { return bytes.size(); }

  Service& service_;
};

}  // namespace

net::Network::ConnectionFactory serve_agent_check(Frontend& frontend) {
  return [&service = frontend.service](net::EventLoop& loop, net::Transport transport) {
    return std::make_unique<AgentCheck>(loop, std::move(transport), service);
  };
}

}  // namespace tael::server
