#include "server/server.h"

#include <csignal>
#include <cstdlib>

#include <fcntl.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/file_mapping.h"
#include "base/shared_helpers.h"
#include "base/version.h"
#include "server/agent_check.h"
#include "server/grpc/connection.h"
#include "server/http/connection.h"
#include "telemetry/log.h"

namespace tael::server {
namespace {

struct Port {
  const char* protocol;
  const Endpoint& endpoint;
  const char* alpn;
  net::Network::ConnectionFactory (*serve)(Frontend&);

  std::optional<net::TlsContext> tls;
  net::Descriptor socket;
};

void prepare_process(int64_t connections) {
  // A core dump would hold requests. The second call also stops one that is piped to a program.
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  prctl(PR_SET_DUMPABLE, 0);

  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // Grown later, with threads running, the table of descriptors would stall them for milliseconds.
  const auto highest = std::min<rlim_t>({files.rlim_cur - 1, rlim_t(connections), 1 << 16});
  const net::Descriptor placeholder(
      fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, static_cast<int>(highest)));
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on the size of files is then one more full disk.
}

// The handler leaves the next signal to end the process, as one does while the models load.
class StopSignal {
 public:
  StopSignal() {
    sem_init(&arrived_, 0, 0);
    std::signal(SIGTERM, on_signal);
    std::signal(SIGINT, on_signal);
  }

  void wait() {
    while (sem_wait(&arrived_) != 0) {
    }
  }

 private:
  static void on_signal(int /*number*/) {
    std::signal(SIGTERM, SIG_DFL);
    std::signal(SIGINT, SIG_DFL);
    sem_post(&arrived_);
  }

  static inline sem_t arrived_;
};

void take(Port& port) {
  const Endpoint& endpoint = port.endpoint;
  if (!endpoint.enabled) return;
  if (!endpoint.tls.certificate.empty())
    port.tls = net::TlsContext::for_server(endpoint.tls, port.alpn);
  if (port.tls && !port.tls->is_certificate_current()) {
    log(LogLevel::Warning, "the certificate has expired, or is not valid yet",
        {{"certificate", endpoint.tls.certificate}});
  }
  const net::Address address = net::Address::resolve(endpoint.host, endpoint.port);
  try {
    port.socket = net::listen_on(address);
  } catch (const Error& error) {
    const std::string problem =
        fmt::format("{}. --{}-port names another port", error.what(), port.protocol);
    if (!endpoint.optional) throw Error(error.code(), problem);
    log(LogLevel::Warning, "not serving", {{"protocol", port.protocol}, {"reason", problem}});
  }
}

void announce(const Port& port, const Service& service) {
  const net::Address address = net::Address::local_end_of(port.socket);
  log(LogLevel::Info, "listening",
      {{"protocol", port.protocol}, {"address", address.text()}, {"tls", port.tls ? "on" : "off"}});
  if (port.serve == serve_agent_check) return;  // It takes no requests.
  if (address.is_loopback() || !port.endpoint.tls.authority.empty()) return;
  if (service.access.keys.empty()) {
    log(LogLevel::Warning, "anyone who can reach this port may use it: see docs/guides/security.md",
        {{"protocol", port.protocol}});
  } else if (!port.tls) {
    log(LogLevel::Warning, "API keys cross the network unencrypted", {{"protocol", port.protocol}});
  }
}

}  // namespace

void serve(ServerOptions options, const BackendFactory& backends) {
  prepare_process(options.limits.connections);
  if (!options.map_models) stop_mapping_files();  // Deployments do overwrite models in place.
  share_helper_threads();
  // The ports come first, so that one that is taken is reported before a long load.
  Port ports[] = {{"http", options.http, "http/1.1", http::serve_everything},
                  {"grpc", options.grpc, "h2", grpc::serve},
                  {"metrics", options.metrics, "http/1.1", http::serve_metrics},
                  {"agent", options.agent, nullptr, serve_agent_check}};
  for (Port& port : ports) take(port);

  Service service(std::move(options.service), backends);
  Frontend frontend(service, options.limits, std::move(options.sites));
  net::Network network(options.network_threads, options.limits.connections);
  service.count_connections = [&] { return network.connections(); };
  StopSignal stop;
  for (Port& port : ports) {
    if (!port.socket) continue;
    announce(port, service);
    network.listen(std::move(port.socket), port.tls, port.serve(frontend));
  }
  network.start([&](Duration waited, TimePoint now) { service.queue_depth.add_past(waited, now); });
  log(LogLevel::Info, "serving", {{"version", std::string(version())}});

  stop.wait();
  log(LogLevel::Info, "draining");
  service.begin_draining();
  if (!network.drain(options.drain_time)) {
    log(LogLevel::Error, "stopping with requests unanswered, as --exit-timeout-secs has passed");
    std::_Exit(EXIT_FAILURE);
  }
  log(LogLevel::Info, "stopped");
}

}  // namespace tael::server
